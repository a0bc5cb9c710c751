//! Bytecode images in OCI registries. Every call blocks, and nothing is written to disk.

mod client;
mod credentials;
mod error;
mod layer;
mod oci;
mod pull;
mod push;
mod signatures;
mod transport;
mod verify;

pub use client::Client;
pub use credentials::{Credentials, usual_auth_files};
pub use error::Error;
pub use layer::unpack;
pub use oci::{architecture, image_architecture};
pub use pull::{Provenance, Pulled};
pub use verify::check_rule;
