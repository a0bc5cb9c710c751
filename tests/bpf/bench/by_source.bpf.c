#include "members.h"

ALONE(by_source)
