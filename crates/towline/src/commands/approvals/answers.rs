//! The answers to an agent's questions, from flags or from a person at a terminal.

use anyhow::ensure;
use towline_gate::{Answers, Approval, Question, question_offering};

use super::review::Screen;

/// Reads `NUMBER=TEXT`.
pub(super) fn parse(flag: &str) -> Result<(String, String), &'static str> {
    let (number, text) = flag.split_once('=').ok_or("give the question's number and the answer, as in 2=SQLite")?;
    Ok((number.into(), text.into()))
}

pub(super) fn by_question(flags: Vec<(String, String)>) -> Answers {
    let mut answers = Answers::new();
    for (number, text) in flags {
        answers.entry(number).or_default().push(text);
    }
    answers
}

/// Gives each choice to the question that offers it.
pub(super) fn add_choices(approval: &Approval, choices: &[String], answers: &mut Answers) -> anyhow::Result<()> {
    ensure!(approval.is_agent_question(), "only an agent's question takes several choices; give --choice once");
    for choice in choices {
        let question = question_offering(&approval.questions, choice)?;
        answers.entry(question.id.clone()).or_default().push(choice.clone());
    }
    Ok(())
}

/// Asks each question in turn.
pub(super) async fn ask(questions: &[Question], screen: Screen) -> anyhow::Result<Answers> {
    let mut answers = Answers::new();
    for question in questions {
        let how = match (question.options.is_empty(), question.multiple, question.input.is_some()) {
            (true, ..) => "your answer",
            (false, false, false) => "an option's number",
            (false, false, true) => "an option's number, or your own words",
            (false, true, false) => "the options' numbers",
            (false, true, true) => "the options' numbers, or your own words",
        };
        let typed = screen.prompt(&format!("Question {} ({how}): ", question.id)).await?.unwrap_or_default();
        answers.insert(question.id.clone(), options_by_number(question, &typed).unwrap_or_else(|| vec![typed]));
    }
    Ok(answers)
}

/// Returns the ids of the options, if nothing but their numbers was typed. The card numbers them from 1.
fn options_by_number(question: &Question, typed: &str) -> Option<Vec<String>> {
    let mut ids = Vec::new();
    for word in typed.split([' ', ',']).filter(|word| !word.is_empty()) {
        let index = word.parse::<usize>().ok()?.checked_sub(1)?;
        ids.push(question.options.get(index)?.id.clone());
    }
    Some(ids)
}
