//! Results as Markdown.

use std::fmt;

pub struct Table {
    title: &'static str,
    explanation: &'static str,
    rows: Vec<[String; 6]>,
}

impl Table {
    pub fn new(title: &'static str, explanation: &'static str) -> Self {
        Self { title, explanation, rows: Vec::new() }
    }

    /// A figure beside its baseline's. `target` is the highest ratio that will do.
    pub fn compare(
        &mut self,
        work: &str,
        unit: &str,
        ours: f64,
        baseline: f64,
        target: Option<f64>,
    ) {
        let ratio = ours / baseline;
        self.rows.push([
            work.to_owned(),
            figure(ours, unit),
            figure(baseline, unit),
            format!("{ratio:.2}"),
            target.map(|limit| format!("≤ {limit}")).unwrap_or_default(),
            verdict(ratio, target),
        ]);
    }

    /// A figure that has no baseline. `target` is the highest that will do.
    pub fn state(&mut self, work: &str, unit: &str, ours: f64, target: Option<f64>) {
        self.rows.push([
            work.to_owned(),
            figure(ours, unit),
            String::new(),
            String::new(),
            target.map(|limit| format!("≤ {}", figure(limit, unit))).unwrap_or_default(),
            verdict(ours, target),
        ]);
    }
}

fn figure(value: f64, unit: &str) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {unit}").trim_end().to_owned()
}

fn verdict(value: f64, target: Option<f64>) -> String {
    match target {
        Some(limit) if value <= limit => "met",
        Some(_) => "**missed**",
        None => "",
    }
    .to_owned()
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "### {}\n\n{}\n", self.title, self.explanation)?;
        writeln!(f, "| work | bpfapp | baseline | ratio | target | result |")?;
        writeln!(f, "| --- | ---: | ---: | ---: | ---: | --- |")?;
        self.rows.iter().try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_judged_before_rounding() {
        let mut table = Table::new("title", "explanation");
        table.compare("close", "ms", 5.01, 10.0, Some(0.5));
        table.state("exact", "", 0.0, Some(0.0));
        let text = table.to_string();
        assert!(text.contains("| close | 5.01 ms | 10 ms | 0.50 | ≤ 0.5 | **missed** |"), "{text}");
        assert!(text.contains("| exact | 0 |  |  | ≤ 0 | met |"), "{text}");
    }
}
