//! The installed package, on a machine that systemd runs. `scripts/test systemd` sets one up, with
//! the files of `tests/machine`, and runs these tests there one at a time.

mod after_reboot;
mod before_reboot;
mod machine;

mod running {
    mod bus;
    mod by_unit;
    mod clients;
    mod fail_closed;
    mod hardening;
    mod package;
    mod polkit;
    mod service;
}
