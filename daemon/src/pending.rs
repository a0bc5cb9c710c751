//! Work that has been announced, for those who gain by waiting a moment for it.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Pending {
    tickets: Mutex<Tickets>,
    none_left: Condvar,
}

#[derive(Default)]
struct Tickets {
    issued: u64,
    open: BTreeMap<u64, Instant>,
}

/// Stands for the work until it is dropped.
pub struct Ticket {
    pending: Arc<Pending>,
    number: u64,
}

impl Pending {
    pub fn announce(self: &Arc<Self>) -> Ticket {
        let mut tickets = self.tickets.lock();
        tickets.issued += 1;
        let number = tickets.issued;
        tickets.open.insert(number, Instant::now());
        Ticket { pending: self.clone(), number }
    }

    /// Waits for the work that is younger than `patience`, and never for longer than that, so that
    /// one slow application holds up nobody.
    pub fn wait(&self, patience: Duration) {
        let start = Instant::now();
        let mut tickets = self.tickets.lock();
        while let Some((_, &youngest)) = tickets.open.last_key_value() {
            let deadline = youngest.min(start) + patience;
            if Instant::now() >= deadline {
                return;
            }
            self.none_left.wait_until(&mut tickets, deadline);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut tickets = self.pending.tickets.lock();
        tickets.open.remove(&self.number);
        match tickets.open.last_entry() {
            // It is only waiting for its turn, so it does not age.
            Some(mut youngest) if *youngest.key() > self.number => {
                *youngest.get_mut() = Instant::now()
            }
            _ => drop(self.pending.none_left.notify_all()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_millis(200);

    #[test]
    fn old_work_is_awaited_only_while_what_came_before_it_is_ending() {
        let pending = Arc::new(Pending::default());
        let is_awaited = || {
            let start = Instant::now();
            pending.wait(PATIENCE);
            start.elapsed() > PATIENCE / 2
        };
        let [earlier, _slow, later] = [(); 3].map(|()| pending.announce());
        assert!(is_awaited());
        drop(later);
        assert!(!is_awaited());
        drop(earlier);
        assert!(is_awaited());
    }
}
