#include "members.h"

ALONE(by_port)
