//! Readiness, the status line and the watchdog. Without systemd, none of it does anything.

use std::{collections::BTreeMap, future::pending, time::Duration};

use sd_notify::{NotifyState, notify};
use tokio::{sync::SetOnce, time::sleep};

use crate::board::Board;

/// How long changes are gathered into one update of the status line.
const GATHER: Duration = Duration::from_millis(100);

static READY: SetOnce<()> = SetOnce::const_new();

/// Returns once the drop-ins that were on disk at the start have had their first pass.
pub async fn until_ready() {
    READY.wait().await;
}

pub fn ready(board: &Board) {
    let _ = READY.set(());
    let _ = notify(&[NotifyState::Ready, NotifyState::Status(&status_line(board))]);
}

pub async fn keep_informed(board: &Board) -> ! {
    let watchdog = async {
        let Some(period) = sd_notify::watchdog_enabled() else { return pending().await };
        loop {
            let _ = notify(&[NotifyState::Watchdog]);
            sleep(period / 2).await;
        }
    };
    let status = async {
        if std::env::var_os("NOTIFY_SOCKET").is_none() {
            return pending().await;
        }
        let mut changes = board.listen();
        loop {
            let _ = changes.recv().await;
            sleep(GATHER).await;
            changes = board.listen();
            let _ = notify(&[NotifyState::Status(&status_line(board))]);
        }
    };
    tokio::select! {
        never = watchdog => never,
        never = status => never,
    }
}

fn status_line(board: &Board) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    board.states().for_each(|state| *counts.entry(state).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
    if counts.is_empty() {
        "No applications".into()
    } else {
        format!("Applications: {}", counts.join(", "))
    }
}
