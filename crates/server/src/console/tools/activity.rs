//! The latest tool calls, and plots of their rate and latency.

use jiff::Timestamp;
use maud::{Markup, html};
use towline_app::{Activity, Call, Period};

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

pub(super) fn plots(activity: &Activity) -> Markup {
    let span = show::seconds(activity.period.as_secs_f64() * activity.periods.len() as f64);
    html! {
        div.plots {
            (rate_plot(activity).render(&span))
            (latency_plot(&activity.periods).render(&span))
        }
    }
}

fn rate_plot(activity: &Activity) -> Plot {
    let periods = &activity.periods;
    let per_minute = |calls: u32| f64::from(calls) * 60.0 / activity.period.as_secs_f64();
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

pub(super) fn calls(activity: &Activity) -> Markup {
    html! {
        @if activity.calls.is_empty() {
            p.note { "None since the daemon started. Point a client at " code { "/mcp" } ", or call a tool from here." }
        } @else {
            ul.rows { @for call in &activity.calls { (row(call)) } }
        }
    }
}

fn row(call: &Call) -> Markup {
    let Call { server, tool, caller, outcome, ended, took } = call;
    let tool = tool.strip_prefix(&format!("{server}__")).unwrap_or(tool);
    let ended_at = Timestamp::now() - ended.elapsed();
    html! {
        li {
            div.row {
                div {
                    span.mono { (show::text(tool)) }
                    small { (server) " · " (caller.name) " · " (show::ago(ended_at)) }
                }
                span.took { (show::seconds(took.as_secs_f64())) }
                (show::badge(outcome))
            }
        }
    }
}
