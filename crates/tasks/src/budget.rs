//! A task's budget, in money and in tokens. One that can't be measured is refused, and never ignored.

use serde::{Deserialize, Serialize};
use towline_agents::KnownAgent;
use towline_base::Error;

use crate::Task;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub(crate) usd: Option<f64>,
    pub(crate) tokens: Option<u64>,
}

impl Budget {
    /// Fails if it makes no sense, or if the agent `name` is known not to report what it is measured in.
    pub(crate) fn check(self, name: &str, known: Option<KnownAgent>) -> Result<(), Error> {
        if self.usd.is_some_and(|usd| !usd.is_finite() || usd <= 0.0) || self.tokens == Some(0) {
            return Err(Error::Invalid("a budget is a number above zero".into()));
        }
        if self.usd.is_some() && known.is_some_and(|known| !known.reports_cost()) {
            return Err(Error::Invalid(format!(
                "the agent \"{name}\" reports no cost, so a budget in money can't hold it; give a budget in tokens \
                 (--token-budget)"
            )));
        }
        Ok(())
    }
}

impl Task {
    /// The kind of budget that is not given stays, unless its agent has turned out to report nothing to measure it by.
    pub(crate) fn set_budget(&mut self, budget: Budget) {
        let (cost, tokens) = self.used();
        let is_too_early = !self.has_had_turn();
        self.budget = budget.usd.or(self.budget.filter(|_| is_too_early || cost > 0.0));
        self.token_budget = budget.tokens.or(self.token_budget.filter(|_| is_too_early || tokens > 0));
    }

    fn used(&self) -> (f64, u64) {
        (self.cost_usd.unwrap_or(0.0), self.tokens.map_or(0, |tokens| tokens.total()))
    }

    /// By the end of a whole turn, an agent has reported whatever it does report.
    fn has_had_turn(&self) -> bool {
        self.agent_status.as_ref().is_some_and(|agent| agent.turns.done > 0)
    }

    /// Says why its budget lets its agent do no more, and how to go on.
    pub(crate) fn budget_problem(&self) -> Option<String> {
        let (cost, tokens) = self.used();
        let has_had_turn = self.has_had_turn();
        let way_on = |flag: &str| format!("to go on: towline task send {} {flag} TEXT", self.id);
        if let Some(budget) = self.budget {
            if cost >= budget {
                return Some(format!(
                    "it has cost ${cost:.2}, and its budget is ${budget:.2}; {}",
                    way_on("--budget USD")
                ));
            }
            if has_had_turn && cost == 0.0 {
                let way_on = way_on("--token-budget N");
                return Some(format!("its agent reports no cost, so a budget in money can't hold it; {way_on}"));
            }
        }
        if let Some(budget) = self.token_budget {
            if tokens >= budget {
                let way_on = way_on("--token-budget N");
                return Some(format!("it has used {tokens} tokens, and its budget is {budget}; {way_on}"));
            }
            if has_had_turn && tokens == 0 {
                let way_on = way_on("--budget USD");
                return Some(format!("its agent reports no tokens, so a budget in tokens can't hold it; {way_on}"));
            }
        }
        None
    }
}
