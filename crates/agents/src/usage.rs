//! What an agent's work has cost, over all its runs.
//!
//! An agent reports a running total for its session. After a resume, opencode goes on from its last total. Claude Code does
//! so if it was ended gently, and otherwise goes back to where its last run began. Neither says where it starts.

use serde::{Deserialize, Serialize};
use towline_base::RunId;
use towline_wire::Object;

/// Two totals that differ by less than this are the same one, added up or read back in another way.
const ROUNDING: f64 = 1e-9;

/// The totals that one run has reported, folded from its log.
#[derive(Clone, Copy)]
pub(crate) struct Totals {
    first: f64,
    latest: f64,
    /// This has been spent since the first.
    growth: f64,
}

impl Totals {
    /// Takes the `cost` of a `usage_update`.
    pub(crate) fn note(totals: &mut Option<Self>, cost: &Object) {
        let amount = cost.get("amount").and_then(|amount| amount.parse::<f64>().ok());
        let Some(amount) = amount.filter(|amount| (0.0..1e12).contains(amount)) else { return };
        if cost.string("currency").as_deref() != Some("USD") {
            return;
        }
        match totals {
            // Claude Code reports zero with a failure, so that is no news of its total.
            Some(_) if amount == 0.0 => {}
            Some(totals) if totals.latest > 0.0 => {
                // A total that falls has begun anew, as after `/clear`.
                totals.growth += if amount + ROUNDING < totals.latest { amount } else { amount - totals.latest };
                totals.latest = amount;
            }
            _ => *totals = Some(Self { first: amount, latest: amount, growth: 0.0 }),
        }
    }
}

/// What is stored to count each run once, however often its log is read. It is about the last run that had a cost.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CostLedger {
    run: Option<RunId>,
    session: String,
    /// This is what the runs before it have cost, and what it has cost itself.
    earlier_runs: f64,
    this_run: f64,
    /// The session's running total started here in this run, and has come this far.
    began_at: f64,
    reached: f64,
}

impl CostLedger {
    /// Takes what a run has reported so far.
    pub(crate) fn count(&mut self, run: &RunId, session: &str, totals: Totals) {
        if totals.latest > 0.0 {
            if self.run.as_ref() != Some(run) {
                self.begin_run(run, session, totals.first);
            }
            self.this_run = (totals.first - self.began_at).max(0.0) + totals.growth;
            self.reached = totals.latest;
        }
    }

    /// Takes a `sum` that has nothing of earlier runs in it, as if the run had a session of its own.
    pub(crate) fn count_from_zero(&mut self, run: &RunId, sum: f64) {
        self.count(run, run.as_str(), Totals { first: sum, latest: sum, growth: 0.0 });
    }

    /// Returns the cost of all runs.
    pub(crate) fn total(&self) -> f64 {
        self.earlier_runs + self.this_run
    }

    /// Of the totals from which it may have gone on, the highest is taken, so that nothing is counted twice.
    fn begin_run(&mut self, run: &RunId, session: &str, first_total: f64) {
        let possible = if self.session == session { vec![self.reached, self.began_at] } else { Vec::new() };
        self.began_at = possible.into_iter().find(|total| *total <= first_total + ROUNDING).unwrap_or(0.0);
        self.earlier_runs += self.this_run;
        self.run = Some(run.clone());
        self.session = session.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each run has its session, and the totals that it reports.
    fn cost_of(runs: &[(&str, &[u32])]) -> f64 {
        let mut ledger = CostLedger::default();
        for (session, amounts) in runs {
            let run = RunId::random();
            let mut totals = None;
            for amount in *amounts {
                Totals::note(&mut totals, &Object::or_empty(&format!(r#"{{"amount":{amount},"currency":"USD"}}"#)));
                ledger.count(&run, session, totals.unwrap());
            }
        }
        ledger.total()
    }

    #[test]
    fn each_dollar_is_counted_once_wherever_a_total_goes_on_from() {
        assert_eq!(cost_of(&[("s", &[1, 3]), ("s", &[3, 4])]), 4.0, "it goes on");
        assert_eq!(cost_of(&[("s", &[1, 3]), ("s", &[2])]), 5.0, "it begins anew");
        assert_eq!(cost_of(&[("s", &[3]), ("s", &[9]), ("s", &[4])]), 10.0, "it goes back by a run");
        assert_eq!(cost_of(&[("s", &[3]), ("t", &[4])]), 7.0, "it has a new session");
        assert_eq!(cost_of(&[("s", &[3, 0, 4]), ("s", &[0]), ("s", &[0, 5])]), 5.0, "it fails in between");
        assert_eq!(cost_of(&[("s", &[3, 1, 2])]), 5.0, "it is cleared");
    }
}
