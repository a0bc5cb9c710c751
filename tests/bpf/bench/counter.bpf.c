#include "members.h"

ALONE(counter)
