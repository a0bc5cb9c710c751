#define A counter
#define B counter
#define C counter
#include "calls.h"
