// The baseline for chains: `calls_N` calls N members as global functions while they pass.
// That is how a dispatcher runs its extension programs, less its test of the settings.
// The including file defines A, B and C, the kinds that the members take in turn.
#pragma once

#include "members.h"

#define FIRST_1(X) X(0, A)
#define FIRST_2(X) FIRST_1(X) X(1, B)
#define FIRST_5(X) FIRST_2(X) X(2, C) X(3, A) X(4, B)
#define FIRST_10(X) FIRST_5(X) X(5, C) X(6, A) X(7, B) X(8, C) X(9, A)
#define FIRST_64(X) FIRST_10(X) \
	X(10, B) X(11, C) X(12, A) X(13, B) X(14, C) X(15, A) X(16, B) X(17, C) X(18, A) \
	X(19, B) X(20, C) X(21, A) X(22, B) X(23, C) X(24, A) X(25, B) X(26, C) X(27, A) \
	X(28, B) X(29, C) X(30, A) X(31, B) X(32, C) X(33, A) X(34, B) X(35, C) X(36, A) \
	X(37, B) X(38, C) X(39, A) X(40, B) X(41, C) X(42, A) X(43, B) X(44, C) X(45, A) \
	X(46, B) X(47, C) X(48, A) X(49, B) X(50, C) X(51, A) X(52, B) X(53, C) X(54, A) \
	X(55, B) X(56, C) X(57, A) X(58, B) X(59, C) X(60, A) X(61, B) X(62, C) X(63, A)

#define MAP_OF(kind) struct kind##_map

// Weak, so that the compiler knows no more of a member than it would of an extension.
#define DEFINE(n, kind)                                      \
	MAP_OF(kind) state_##n SEC(".maps");                 \
	__weak __noinline int member_##n(struct xdp_md *ctx) \
	{                                                    \
		return kind(ctx, &state_##n);                \
	}

#define CALL(n, kind)              \
	verdict = member_##n(ctx); \
	if (verdict != XDP_PASS)   \
		return verdict;

#define CALL_CHAIN(count)                                \
	SEC("xdp") int calls_##count(struct xdp_md *ctx) \
	{                                                \
		int verdict;                             \
		FIRST_##count(CALL)                      \
		return XDP_PASS;                         \
	}

FIRST_64(DEFINE)

CALL_CHAIN(1)
CALL_CHAIN(2)
CALL_CHAIN(5)
CALL_CHAIN(10)
CALL_CHAIN(64)
