//! One module for each table.

pub mod attach;
pub mod chains;
pub mod idle;
pub mod packets;
pub mod scale;
pub mod upgrade;
pub mod veth;
