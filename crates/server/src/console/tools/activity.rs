//! The latest tool calls, and plots of their rate and latency.

use jiff::Timestamp;
use maud::{Markup, html};
use towline_app::{Activity, Call, Period};

use crate::console::show;

const HEIGHT: f64 = 40.0;

pub(super) fn plots(Activity { periods, period, .. }: &Activity) -> Markup {
    let per_minute = |calls: u32| f64::from(calls) * 60.0 / period.as_secs_f64();
    let mean = |took: f64, calls: u64| took / calls.max(1) as f64;
    let sum = |of: fn(&Period) -> u32| periods.iter().map(|period| u64::from(of(period))).sum::<u64>();
    let (calls, failed, took) =
        (sum(|it| it.calls), sum(|it| it.failed), periods.iter().map(|it| it.took.as_secs_f64()).sum());
    let rates = Vec::from_iter(periods.iter().map(|it| [per_minute(it.calls), per_minute(it.failed)]));
    let times = Vec::from_iter(periods.iter().map(|it| [mean(it.took.as_secs_f64(), it.calls.into()), 0.0]));
    let span = show::seconds(period.as_secs_f64() * periods.len() as f64);
    html! {
        div.plots {
            (plot("Calls", html! { (calls) @if failed > 0 { " " small { (failed) " failed" } } }, &rates, &span, |rate| format!("{rate:.0}/min")))
            (plot("Mean latency", html! { @if calls > 0 { (show::seconds(mean(took, calls))) } @else { "–" } }, &times, &span, show::seconds))
        }
    }
}

/// Each bar has its height, and the part of that which failed.
fn plot(title: &str, figure: Markup, bars: &[[f64; 2]], span: &str, unit: fn(f64) -> String) -> Markup {
    let peak = bars.iter().map(|bar| bar[0]).fold(0.0, f64::max);
    let shape = |part: usize| {
        let bars = bars.iter().enumerate().filter(|(_, bar)| bar[part] > 0.0);
        String::from_iter(
            bars.map(|(x, bar)| format!("M{x} {HEIGHT}v-{:.1}h.75V{HEIGHT}z", (bar[part] / peak * HEIGHT).max(1.5))),
        )
    };
    html! {
        figure.card {
            figcaption { small { (title) } strong { (figure) } }
            svg viewBox={ "0 0 " (bars.len()) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label={ (title) " over the last " (span) } {
                path d=(shape(0)) {}
                path.failed d=(shape(1)) {}
            }
            small.axis { span { "Last " (span) } @if peak > 0.0 { span { "peak " (unit(peak)) } } }
        }
    }
}

pub(super) fn calls(activity: &Activity) -> Markup {
    html! {
        @if activity.calls.is_empty() {
            p.note { "None since the daemon started. Point a client at " code { "/mcp" } ", or call a tool from here." }
        } @else {
            ul.rows {
                @for Call { server, tool, caller, outcome, ended, took } in &activity.calls {
                    li { div.row {
                        div {
                            span.mono { (show::text(tool.strip_prefix(&format!("{server}__")).unwrap_or(tool))) }
                            small { (server) " · " (caller.name) " · " (show::ago(Timestamp::now() - ended.elapsed())) }
                        }
                        span.took { (show::seconds(took.as_secs_f64())) }
                        (show::badge(outcome))
                    } }
                }
            }
        }
    }
}
