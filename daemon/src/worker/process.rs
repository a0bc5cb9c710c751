//! The worker's side: `bpfappd --worker`.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    thread,
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{Request, line};

/// Answers the requests that come over standard input, which is a socket.
pub fn serve() -> io::Result<()> {
    thread::spawn(exit_with_the_daemon);
    answer_requests().or_else(|error| match error.kind() {
        io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

fn answer_requests() -> io::Result<()> {
    let mut socket = BufReader::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let mut request = String::new();
    while socket.read_line(&mut request)? > 0 {
        let answer = match serde_json::from_str(&request)? {
            Request::Object { load, size } => {
                let mut object = vec![0; size];
                socket.read_exact(&mut object)?;
                line(&bpfapp_loader::load(object, &load))?
            }
            Request::Chain(chain) => line(&bpfapp_loader::load_chain(&chain))?,
            Request::Verify(Some(image), rule) => {
                line(&Ok::<_, ()>(image.verify(&rule).map(drop)))?
            }
            Request::Verify(None, rule) => line(&Ok::<_, ()>(bpfapp_image::check_rule(&rule)))?,
            Request::Pull(pull) => return pull.answer(socket.get_ref()),
        };
        socket.get_mut().write_all(&answer)?;
        request.clear();
    }
    Ok(())
}

/// A load that outlived its daemon would pin its results among those of the next one.
fn exit_with_the_daemon() {
    let input = io::stdin();
    while poll(&mut [PollFd::new(input.as_fd(), PollFlags::empty())], PollTimeout::NONE).is_err() {}
    std::process::exit(0);
}
