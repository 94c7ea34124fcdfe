//! An agent's questions: the form that answers them, and what was answered.

use maud::{Markup, html};
use towline_gate::{Answers, Approval, Question, QuestionInput};

use crate::console::device::Fields;
use crate::console::show;

/// A field's value is an option's number, since a browser changes the line breaks in a text.
fn pick_field(question: &Question) -> String {
    format!("pick.{}", question.id)
}

fn words_field(question: &Question) -> String {
    format!("words.{}", question.id)
}

pub(super) fn form(approval: &Approval) -> Markup {
    // A single question that takes one option is answered with one tap.
    let has_buttons = !approval.choices.is_empty();
    let needs_answer_button = !has_buttons || approval.questions.iter().any(|question| question.input.is_some());
    html! {
        form.decide id={ "decide-" (approval.id) } method="post" action={ "/approvals/" (approval.id) }
            autocomplete="off" data-keep
        {
            @for question in &approval.questions { (fields(question, has_buttons)) }
            details {
                summary { "Say why you decline" }
                textarea name="notes" rows="1" aria-label="Why you decline" {}
            }
            div.buttons {
                button.danger name="verdict" value="reject" formnovalidate { "Decline" }
                @if needs_answer_button { button.primary name="verdict" value="approve" { "Answer" } }
            }
        }
    }
}

fn fields(question: &Question, has_buttons: bool) -> Markup {
    let label = match question.input {
        Some(QuestionInput::Number | QuestionInput::Integer) => "A number",
        _ if question.options.is_empty() => "Your answer",
        _ => "In your own words",
    };
    html! {
        fieldset.bare.question {
            legend { (show::text(&question.text)) }
            @for (number, option) in question.options.iter().enumerate() {
                @if has_buttons {
                    button name=(pick_field(question)) value=(number) { (show::text(&option.label)) }
                } @else {
                    label.check {
                        input type=(if question.multiple { "checkbox" } else { "radio" })
                            name=(pick_field(question)) value=(number);
                        span { (show::text(&option.label)) }
                    }
                }
            }
            @if question.input.is_some() {
                textarea name=(words_field(question)) rows="1" placeholder=(label) aria-label=(label) {}
            }
        }
    }
}

/// Returns what the form holds.
pub(super) fn answers(approval: &Approval, fields: &Fields) -> Answers {
    let mut answers = Answers::new();
    for question in &approval.questions {
        let picks = fields.0.iter().filter(|(name, _)| *name == pick_field(question));
        let options = picks.filter_map(|(_, number)| question.options.get(number.parse::<usize>().ok()?));
        let mut answer: Vec<_> = options.map(|option| option.id.clone()).collect();
        answer.extend(fields.non_empty(&words_field(question)));
        answers.insert(question.id.clone(), answer);
    }
    answers
}

/// Shows the questions where there is no form: each with its answer, or else with its options.
pub(super) fn list(approval: &Approval) -> Markup {
    html! {
        @for question in &approval.questions {
            p.why { (show::text(&question.text)) }
            @if let Some(answer) = approval.answers.get(&question.id) {
                p.said { (show::text(&answer.join(", "))) }
            } @else if approval.answers.is_empty() && !question.options.is_empty() {
                ul.note { @for option in &question.options { li { (show::text(&option.label)) } } }
            }
        }
    }
}

/// Returns about how many bytes its questions take on a page.
pub(super) fn size(approval: &Approval) -> usize {
    let size_of = |question: &Question| {
        question.text.len() + question.options.iter().map(|option| option.label.len()).sum::<usize>()
    };
    approval.questions.iter().map(size_of).sum()
}
