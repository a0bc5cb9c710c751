//! Being a systemd service.

mod notify;
mod units;

pub use notify::{keep_informed, ready};
pub use units::Units;
