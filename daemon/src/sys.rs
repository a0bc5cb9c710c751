//! The calls into libc for which neither nix nor tokio has a safe form.
#![expect(unsafe_code, reason = "thin wrappers around libc")]

use std::{
    ffi::c_int,
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
};

use nix::errno::Errno;
use tokio::io::{Interest, unix::AsyncFd};

fn check(result: c_int) -> io::Result<()> {
    Ok(Errno::result(result).map(drop)?)
}

/// Returns once every program that was running has finished.
pub fn wait_for_running_programs() {
    // SAFETY: takes no pointer.
    if unsafe { libc::syscall(libc::SYS_membarrier, libc::MEMBARRIER_CMD_GLOBAL, 0, 0) } < 0 {
        // A tickless kernel refuses the call; no program runs for this long.
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

/// Keeps writers out of `file` until it is closed. Fails with `WouldBlock` if it has one now.
pub fn take_read_lease(file: &impl AsFd) -> io::Result<()> {
    // SAFETY: takes no pointer.
    check(unsafe { libc::fcntl(file.as_fd().as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) })
}

pub fn set_netlink_option(socket: &impl AsFd, option: c_int, value: u32) -> io::Result<()> {
    let pointer = (&raw const value).cast();
    // SAFETY: `value` has the four bytes stated.
    check(unsafe {
        libc::setsockopt(socket.as_fd().as_raw_fd(), libc::SOL_NETLINK, option, pointer, 4)
    })
}

/// Identifies a socket's network namespace. Unlike an inode number, it is never used again.
pub fn netns_cookie(socket: &impl AsFd) -> io::Result<u64> {
    const SO_NETNS_COOKIE: c_int = 71;
    let (mut cookie, mut length) = (0_u64, 8);
    let pointer = (&raw mut cookie).cast();
    // SAFETY: `cookie` has the eight bytes stated.
    check(unsafe {
        libc::getsockopt(
            socket.as_fd().as_raw_fd(),
            libc::SOL_SOCKET,
            SO_NETNS_COOKIE,
            pointer,
            &raw mut length,
        )
    })?;
    Ok(cookie)
}

pub fn register(fd: BorrowedFd<'_>, interest: Interest) -> io::Result<AsyncFd<BorrowedFd<'_>>> {
    // SAFETY: the borrow keeps the descriptor open and the same.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}
