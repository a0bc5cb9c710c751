//! Being a systemd service.

mod notify;
mod units;

pub use notify::{keep_informed, ready, until_ready};
pub use units::Units;
