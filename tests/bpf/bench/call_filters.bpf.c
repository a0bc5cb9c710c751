#define A by_source
#define B by_port
#define C by_prefix
#include "calls.h"
