#include "members.h"

ALONE(by_prefix)
