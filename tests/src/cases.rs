//! Running one test function over several inputs.

/// `cases!(f: a = X, b = Y)` makes the tests `f::a` and `f::b`, which call `f(X)` and `f(Y)`.
#[macro_export]
macro_rules! cases {
    ($test:ident: $($case:ident = $input:expr),+ $(,)?) => {
        mod $test {
            use super::*;
            $(#[test]
            fn $case() {
                $test($input)
            })+
        }
    };
}

/// Runs a test on XDP and on TC ingress.
#[macro_export]
macro_rules! on_xdp_and_tc {
    ($test:ident) => {
        $crate::cases!($test: xdp = $crate::Hook::Xdp, tc = $crate::Hook::Ingress);
    };
}
