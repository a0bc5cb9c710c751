//! Progress bars, which show only on a terminal.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use bpfapp_api::bus::{self, ManagerProxy, PullProgress};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::sleep;

use crate::output::one_line;

const REFRESH: Duration = Duration::from_millis(50);
/// A pull that has received nothing for so long is not waited for.
const STALLED: Duration = Duration::from_secs(2);

/// It is wiped when it is dropped.
pub fn bar(image: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("pulling {msg} {wide_bar} {bytes}/{total_bytes}");
    ProgressBar::no_length()
        .with_style(style.expect("the template is valid"))
        .with_message(one_line(image))
        .with_finish(ProgressFinish::AndClear)
}

pub fn advance(bar: &ProgressBar, received: u64, size: u64) {
    if size > 0 {
        bar.set_length(size);
    }
    bar.set_position(received);
}

#[derive(Default)]
struct Bars {
    terminal: MultiProgress,
    by_application: BTreeMap<String, ProgressBar>,
}

impl Bars {
    fn show(&mut self, pulls: &[PullProgress]) {
        self.by_application.retain(|name, _| pulls.iter().any(|pull| pull.application == *name));
        for pull in pulls {
            let shown = self.by_application.entry(pull.application.clone());
            advance(
                shown.or_insert_with(|| self.terminal.add(bar(&pull.image))),
                pull.received,
                pull.size,
            );
        }
    }
}

/// Shows the application's pulls until `call` returns.
pub async fn showing<T>(manager: &ManagerProxy<'_>, app: &str, call: impl Future<Output = T>) -> T {
    async fn follow(manager: &ManagerProxy<'_>, app: &str) -> Infallible {
        let mut bars = None;
        loop {
            sleep(REFRESH).await;
            let mut pulls = manager.pulls().await.unwrap_or_default();
            pulls.retain(|pull| pull.application == app);
            bars.get_or_insert_with(Bars::default).show(&pulls);
        }
    }
    tokio::select! {
        biased;
        answer = call => answer,
        never = follow(manager, app) => match never {},
    }
}

/// Shows all pulls until each has ended or stalled.
pub async fn await_pulls(manager: &ManagerProxy<'_>) -> Result<(), bus::Error> {
    let mut bars = Bars::default();
    loop {
        let pulls = manager.pulls().await?;
        if pulls.iter().all(|pull| Duration::from_micros(pull.silent_usec) > STALLED) {
            return Ok(());
        }
        bars.show(&pulls);
        sleep(REFRESH).await;
    }
}
