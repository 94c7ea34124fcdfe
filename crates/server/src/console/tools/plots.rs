//! Plots of the rate and the latency of tool calls.

use maud::{Markup, html};
use towline_app::{CallRates, Period};

use crate::console::show;

/// A plot is this high, in the units of its SVG.
const HEIGHT: f64 = 40.0;
/// A bar that is not zero is at least this high, so that it can be seen.
const MIN_BAR: f64 = 1.5;

struct Plot {
    title: &'static str,
    /// This stands above the plot, and sums it up.
    figure: Markup,
    /// There is one value for each period.
    values: Vec<f64>,
    /// This is the part of each value that failed.
    failed: Vec<f64>,
    format_value: fn(f64) -> String,
}

pub(super) fn plots(rates: &CallRates) -> Markup {
    let span = show::seconds(rates.period.as_secs_f64() * rates.periods.len() as f64);
    html! {
        div.plots {
            (rate_plot(rates).render(&span))
            (latency_plot(&rates.periods).render(&span))
        }
    }
}

fn rate_plot(rates: &CallRates) -> Plot {
    let periods = &rates.periods;
    let per_minute = |calls: u32| f64::from(calls) * 60.0 / rates.period.as_secs_f64();
    let failed: u64 = periods.iter().map(|period| u64::from(period.failed)).sum();
    Plot {
        title: "Calls",
        figure: html! { (total_calls(periods)) @if failed > 0 { " " small { (failed) " failed" } } },
        values: periods.iter().map(|period| per_minute(period.calls)).collect(),
        failed: periods.iter().map(|period| per_minute(period.failed)).collect(),
        format_value: |rate| format!("{rate:.0}/min"),
    }
}

fn latency_plot(periods: &[Period]) -> Plot {
    let calls = total_calls(periods);
    let seconds: f64 = periods.iter().map(|period| period.took.as_secs_f64()).sum();
    Plot {
        title: "Mean latency",
        figure: html! { @if calls > 0 { (show::seconds(seconds / calls as f64)) } @else { "–" } },
        values: periods.iter().map(|period| period.took.as_secs_f64() / f64::from(period.calls.max(1))).collect(),
        failed: Vec::new(),
        format_value: show::seconds,
    }
}

fn total_calls(periods: &[Period]) -> u64 {
    periods.iter().map(|period| u64::from(period.calls)).sum()
}

impl Plot {
    /// `span` says how long all periods are together.
    fn render(&self, span: &str) -> Markup {
        let peak = self.values.iter().copied().fold(0.0, f64::max);
        html! {
            figure.card {
                figcaption { small { (self.title) } strong { (self.figure) } }
                svg viewBox={ "0 0 " (self.values.len()) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                    aria-label={ (self.title) " over the last " (span) }
                {
                    path d=(bars(&self.values, peak)) {}
                    path.failed d=(bars(&self.failed, peak)) {}
                }
                small.axis {
                    span { "Last " (span) }
                    @if peak > 0.0 { span { "peak " ((self.format_value)(peak)) } }
                }
            }
        }
    }
}

/// An SVG path with one bar for each value.
fn bars(values: &[f64], peak: f64) -> String {
    let mut path = String::new();
    for (x, &value) in values.iter().enumerate() {
        if value > 0.0 {
            let height = (value / peak * HEIGHT).max(MIN_BAR);
            path += &format!("M{x} {HEIGHT}v-{height:.1}h.75V{HEIGHT}z");
        }
    }
    path
}
