//! Nanoseconds a packet by the number of members, as an SVG bar chart.

use std::fmt::{self, Write};

pub struct Panel {
    pub title: &'static str,
    pub bars: Vec<Pair>,
}

pub struct Pair {
    pub members: usize,
    pub fused: f64,
    pub calls: f64,
}

const PANEL_WIDTH: f64 = 420.0;
const MARGIN: f64 = 20.0;
const HEIGHT: f64 = 340.0;
/// Where the bars stand, and how tall the tallest is.
const FLOOR: f64 = 290.0;
const TALLEST: f64 = 200.0;
const BAR_WIDTH: f64 = 30.0;
const SERIES: [(&str, &str); 2] = [("bpfapp", "#1f6feb"), ("call chain", "#a8b1bb")];

pub fn svg(panels: &[Panel]) -> Result<String, fmt::Error> {
    let width = PANEL_WIDTH * panels.len() as f64;
    let mut out = String::new();
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" viewBox="0 0 {width} {HEIGHT}" font-family="sans-serif" font-size="12">"#
    )?;
    rectangle(&mut out, (0.0, 0.0), (width, HEIGHT), "white")?;
    text(&mut out, (MARGIN, 28.0), r#"font-size="15""#, "Nanoseconds a packet (less is better)")?;
    for ((name, colour), x) in SERIES.into_iter().zip([width - 190.0, width - 105.0]) {
        rectangle(&mut out, (x, 17.0), (12.0, 12.0), colour)?;
        text(&mut out, (x + 17.0, 28.0), "", name)?;
    }
    for (place, panel) in panels.iter().enumerate() {
        draw_panel(&mut out, panel, PANEL_WIDTH * place as f64 + MARGIN)?;
    }
    Ok(out + "</svg>\n")
}

fn draw_panel(out: &mut String, panel: &Panel, left: f64) -> fmt::Result {
    const CENTRED: &str = r#"text-anchor="middle""#;
    let width = PANEL_WIDTH - 2.0 * MARGIN;
    let highest = panel.bars.iter().map(|pair| pair.fused.max(pair.calls)).fold(1.0, f64::max);
    text(out, (left, 66.0), r#"font-weight="bold""#, panel.title)?;
    for (place, pair) in panel.bars.iter().enumerate() {
        let middle = left + width * (place as f64 + 0.5) / panel.bars.len() as f64;
        let bars = [(pair.fused, middle - BAR_WIDTH), (pair.calls, middle)];
        for ((value, x), (_, colour)) in bars.into_iter().zip(SERIES) {
            let height = TALLEST * value / highest;
            rectangle(out, (x, FLOOR - height), (BAR_WIDTH, height), colour)?;
            text(out, (x + BAR_WIDTH / 2.0, FLOOR - height - 4.0), CENTRED, format!("{value:.0}"))?;
        }
        text(out, (middle, FLOOR + 17.0), CENTRED, pair.members)?;
    }
    rectangle(out, (left, FLOOR), (width, 1.0), "black")?;
    text(out, (left + width / 2.0, FLOOR + 36.0), CENTRED, "programs on the hook")
}

fn rectangle(
    out: &mut String,
    (x, y): (f64, f64),
    (width, height): (f64, f64),
    colour: &str,
) -> fmt::Result {
    writeln!(
        out,
        r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{colour}"/>"#
    )
}

fn text(
    out: &mut String,
    (x, y): (f64, f64),
    style: &str,
    words: impl fmt::Display,
) -> fmt::Result {
    writeln!(out, r#"<text x="{x:.1}" y="{y:.1}" {style}>{words}</text>"#)
}
