//! The socket in the kubelet's registry.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use futures_util::{Stream, stream};
use tokio::net::{UnixListener, UnixStream};

/// Its file goes with it, which tells the kubelet that the driver has gone.
pub struct Socket<'a> {
    listener: UnixListener,
    path: &'a Path,
    inode: u64,
}

impl<'a> Socket<'a> {
    pub fn bind(path: &'a Path) -> io::Result<Self> {
        // A driver that was killed has left its file.
        let _ = fs::remove_file(path);
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, path, inode: path.metadata()?.ino() })
    }

    pub fn connections(&self) -> impl Stream<Item = io::Result<UnixStream>> {
        stream::poll_fn(|task| self.listener.poll_accept(task).map_ok(|(it, _)| it).map(Some))
    }
}

impl Drop for Socket<'_> {
    fn drop(&mut self) {
        // After a forced deletion, the next pod may be there already.
        if self.path.metadata().is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(self.path);
        }
    }
}
