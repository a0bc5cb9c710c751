//! One module for each table.

pub mod attach;
pub mod chains;
pub mod growth;
pub mod idle;
pub mod images;
pub mod kubernetes;
pub mod maps;
pub mod packets;
pub mod pods;
pub mod scale;
pub mod upgrade;
pub mod veth;
