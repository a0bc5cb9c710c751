//! `top`: what each program costs, as it runs.

use std::{
    io::{self, IsTerminal, Write},
    time::Instant,
};

use anyhow::Result;
use bpfapp_api::{Paths, findings::Cost};
use serde_json::json;

use crate::{
    Outcome,
    cli::Top,
    client::{Error, connect},
    output::{one_line, print},
    render::align,
};

const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";

pub async fn top(paths: &Paths, Top { interval, count, json }: Top) -> Result<Outcome> {
    let manager = connect(paths).await?;
    // The kernel counts for as long as this is open, however we end.
    let _statistics = manager.enable_statistics().await.map_err(Error::from)?;
    let is_live = io::stdout().is_terminal() && !json && count.is_none();
    let (mut before, mut since) = (manager.costs().await.map_err(Error::from)?.0, Instant::now());
    for _ in 0..count.unwrap_or(if is_live { u64::MAX } else { 1 }) {
        tokio::time::sleep(interval).await;
        let now = manager.costs().await.map_err(Error::from)?.0;
        let seconds = std::mem::replace(&mut since, Instant::now()).elapsed().as_secs_f64();
        let mut costs = now.clone();
        for cost in &mut costs {
            if let Some(old) = before.iter().find(|old| old.id == cost.id) {
                cost.runs = cost.runs.saturating_sub(old.runs);
                cost.nanoseconds = cost.nanoseconds.saturating_sub(old.nanoseconds);
            }
        }
        costs.sort_by_key(|cost| std::cmp::Reverse(cost.nanoseconds));
        if is_live {
            io::stdout().write_all(CLEAR_SCREEN)?;
        }
        print(&frame(&costs, seconds, json))?;
        before = now;
    }
    Ok(Outcome::Success)
}

fn frame(costs: &[Cost], seconds: f64, json: bool) -> String {
    let rate = |cost: &Cost| (cost.runs as f64 / seconds).round() as u64;
    let each = |cost: &Cost| cost.nanoseconds.checked_div(cost.runs).unwrap_or(0);
    if json {
        let row = |cost: &Cost| {
            json!({
                "id": cost.id,
                "programs": cost.programs,
                "runs": cost.runs,
                "runs_per_second": rate(cost),
                "ns_per_run": each(cost),
            })
        };
        return format!("{}\n", serde_json::Value::from_iter(costs.iter().map(row)));
    }
    let mut rows = vec![["ID", "RUNS/S", "NS/RUN", "PROGRAM"].map(String::from)];
    for cost in costs {
        let [id, rate, each] = [cost.id.into(), rate(cost), each(cost)].map(|n| n.to_string());
        rows.push([id, rate, each, one_line(cost.programs.join(" + "))]);
    }
    align(&rows).map(|line| line + "\n").collect()
}
