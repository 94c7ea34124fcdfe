//! How the steps of a turn look in a terminal. They are printed as they come, and none is printed twice.

use std::io::IsTerminal;
use std::ops::Range;

use towline_agents::PlanItem;
use towline_agents::view::{Coloured, Prompt, Steering, Step, Steps, Tool, ToolState};

use crate::output;

const MAX_TITLE_LENGTH: usize = 200;
/// Of something long, this many lines are shown from its start, and this many from its end.
const FIRST_LINES: usize = 5;
const LAST_LINES: usize = 15;
/// A longer line shows only its two ends.
const MAX_LINE_BYTES: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Standard output gets the reply alone, and standard error a line for each other step.
    Reply,
    /// A tool's input and output are shown too, with the middle of what is long left out.
    Usual,
    Full,
}

/// How much of a step has been printed.
#[derive(Clone, Copy, Default)]
struct Printed {
    is_begun: bool,
    /// This many bytes of a reply are out.
    bytes: usize,
    /// This is the last state of a tool call that has had a line.
    state: Option<ToolState>,
    has_decision: bool,
    has_arguments: bool,
    has_diff: bool,
}

pub(super) struct Printer {
    detail: Detail,
    /// The reply so far does not end in a line break.
    is_mid_line: bool,
    /// A tool call has ended the line. If the reply goes on, it does so in a new paragraph.
    owes_blank_line: bool,
    /// This has an item for each step of the present turn.
    printed: Vec<Printed>,
    /// The last line is about the step with this index.
    last_step: Option<usize>,
}

impl Printer {
    pub(super) fn new(detail: Detail) -> Self {
        Self { detail, is_mid_line: false, owes_blank_line: false, printed: Vec::new(), last_step: None }
    }

    /// Prints what is new in a turn. Unless the agent `is_quiet`, a tool call at its end waits, since it may be over in a
    /// moment.
    pub(super) fn print(&mut self, steps: &Steps, is_quiet: bool) -> anyhow::Result<()> {
        self.printed.resize(steps.list.len(), Printed::default());
        let last_certain = steps.list.iter().rposition(|step| match step {
            Step::Tool(tool) => !tool.state().is_open(),
            step => !matches!(step, Step::Thought(_)),
        });
        for (index, step) in steps.list.iter().enumerate() {
            let before = self.printed[index];
            match step {
                Step::Reply(text) => {
                    self.reply(&text[before.bytes..])?;
                    self.printed[index].bytes = text.len();
                }
                Step::Steering(Steering { message_id, sender, prompt }) if !before.is_begun => {
                    self.prompt(&format!("Sent while it worked, by {sender}  message {message_id}"), prompt)?;
                }
                Step::Plan(items) if !before.is_begun => self.remark(&plan(items))?,
                Step::Tool(tool) if before.state != Some(tool.state()) => {
                    let is_overtaken = before.state.is_none() && Some(index) < last_certain;
                    if is_quiet || is_overtaken || !tool.state().is_open() {
                        self.tool(index, tool)?;
                    }
                }
                _ => {}
            }
            self.printed[index].is_begun = true;
        }
        Ok(())
    }

    /// Prints the rest of a turn, and gets ready for the next.
    pub(super) fn finish(&mut self, steps: &Steps) -> anyhow::Result<()> {
        self.print(steps, true)?;
        self.printed.clear();
        self.owes_blank_line = false;
        self.end_line()
    }

    /// Whether a program reads standard output, and so gets the reply as the message has it.
    fn is_exact(&self) -> bool {
        self.detail == Detail::Reply && !std::io::stdout().is_terminal()
    }

    /// Ends the line for a tool call or a request, where the reply's paragraph ends too.
    pub(super) fn end_paragraph(&mut self) -> anyhow::Result<()> {
        self.owes_blank_line |= self.is_mid_line && self.is_exact();
        self.end_line()
    }

    /// Ends the line, so that something else can be printed.
    fn end_line(&mut self) -> anyhow::Result<()> {
        self.last_step = None;
        if self.is_mid_line {
            self.is_mid_line = false;
            output::line("")?;
        }
        Ok(())
    }

    pub(super) fn prompt(&mut self, heading: &str, prompt: &Prompt) -> anyhow::Result<()> {
        let mut lines = format!("\n{}\n", output::one_line(heading));
        for line in prompt.text.trim_end().lines() {
            lines += &format!("> {}\n", output::prose(line));
        }
        for name in &prompt.attachments {
            lines += &format!("> [{}]\n", output::one_line(name));
        }
        self.write(&(lines + "\n"))
    }

    pub(super) fn reply(&mut self, text: &str) -> anyhow::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.last_step = None;
        if self.owes_blank_line {
            self.owes_blank_line = false;
            output::line("")?;
        }
        self.is_mid_line = !text.ends_with('\n');
        if std::io::stdout().is_terminal() {
            output::write(output::prose(text).as_bytes())
        } else {
            output::write(text.as_bytes())
        }
    }

    /// Prints something that is not part of the reply, on a line of its own.
    pub(super) fn remark(&mut self, remark: &str) -> anyhow::Result<()> {
        self.write(&format!("{}\n", output::visible(remark)))
    }

    /// The `lines` have been made harmless.
    fn write(&mut self, lines: &str) -> anyhow::Result<()> {
        self.last_step = None;
        if !self.is_exact() {
            self.end_line()?;
        }
        if self.detail == Detail::Reply { output::write_aside(lines) } else { output::write(lines.as_bytes()) }
    }

    fn tool(&mut self, index: usize, tool: &Tool) -> anyhow::Result<()> {
        let before = self.printed[index];
        let state = tool.state();
        let title = output::brief(tool.title(), MAX_TITLE_LENGTH);
        let continues = self.last_step == Some(index);
        let mut line =
            if continues { format!("  {}", state.as_str()) } else { format!("[{}] {title}", state.as_str()) };
        if let Some(decision) = tool.decision()
            && !before.has_decision
        {
            line += &format!(": {}", decision.why);
        }
        let mut lines = output::one_line(&line) + "\n";
        if self.detail != Detail::Reply {
            lines += &self.details(tool, &title, before);
        }
        self.end_paragraph()?;
        self.write(&lines)?;
        self.last_step = Some(index);
        self.printed[index] = Printed {
            state: Some(state),
            has_decision: tool.decision().is_some(),
            has_arguments: tool.arguments.is_some(),
            has_diff: tool.diff.is_some(),
            ..before
        };
        Ok(())
    }

    /// Returns a tool's input and output, as far as they have not been printed `before`.
    fn details(&self, tool: &Tool, shown_title: &str, before: Printed) -> String {
        let mut lines = String::new();
        let whole_title = tool.title().trim();
        // Some agents give a command only as the title.
        if tool.arguments.is_none() && before.state.is_none() && shown_title != whole_title {
            lines += &self.block("    ", whole_title, |part| output::visible(&whole_title[part]));
        }
        if !before.has_arguments && (tool.diff.is_none() || self.detail == Detail::Full) {
            let arguments = tool.arguments_as_text(Some(shown_title));
            lines += &self.block("    ", &arguments, |part| output::visible(&arguments[part]));
        }
        if let Some(diff) = &tool.diff
            && !before.has_diff
        {
            lines += &self.block("    ", diff, |part| diff_line(&diff[part]));
        }
        if !matches!(tool.state(), ToolState::Waiting | ToolState::Allowed | ToolState::Running)
            && let Some(printed) = tool.output()
        {
            lines += &self.block("  | ", &printed.text, |part| coloured(&printed, part));
        }
        lines
    }

    /// Sets the lines of `text` behind a margin. `show` makes a part of one line harmless.
    fn block(&self, margin: &str, text: &str, show: impl Fn(Range<usize>) -> String) -> String {
        let is_full = self.detail == Detail::Full;
        let count = text.split_terminator('\n').count();
        let mut left_out = 0..0;
        if !is_full && count > FIRST_LINES + LAST_LINES + 1 {
            left_out = FIRST_LINES..count - LAST_LINES;
        }
        let mut lines = String::new();
        let mut start = 0;
        for (number, line) in text.split_terminator('\n').enumerate() {
            let end = start + line.len();
            if left_out.contains(&number) {
                if number == left_out.start {
                    lines += &format!("  … {} more lines (--full shows them)\n", left_out.len());
                }
            } else if is_full || line.len() <= MAX_LINE_BYTES {
                lines += &format!("{margin}{}\n", show(start..end));
            } else {
                let first = show(start..text.floor_char_boundary(start + MAX_LINE_BYTES / 2));
                let last = show(text.ceil_char_boundary(end - MAX_LINE_BYTES / 2)..end);
                lines += &format!("{margin}{first} … (--full shows the rest) … {last}\n");
            }
            start = end + 1;
        }
        lines
    }
}

fn plan(items: &[PlanItem]) -> String {
    let mut lines = "[plan]".to_owned();
    for item in items {
        let mark = match item.status.as_str() {
            "completed" => 'x',
            "in_progress" => '>',
            _ => ' ',
        };
        lines += &format!("\n  [{mark}] {}", output::one_line(&item.text));
    }
    lines
}

pub(crate) fn diff_line(line: &str) -> String {
    let codes = match line.chars().next() {
        Some('+') => "32",
        Some('-') => "31",
        Some('@') => "36",
        _ => "",
    };
    styled(codes, output::visible(line))
}

fn coloured(printed: &Coloured, part: Range<usize>) -> String {
    let mut shown = String::new();
    for (style, text) in printed.pieces(part) {
        let mut codes = Vec::new();
        if style.is_bold {
            codes.push("1".to_owned());
        }
        if style.is_faint {
            codes.push("2".to_owned());
        }
        if let Some(colour) = style.colour {
            codes.push(format!("3{}", colour as u8));
        }
        shown += &styled(&codes.join(";"), output::prose(text));
    }
    shown
}

fn styled(codes: &str, text: String) -> String {
    if codes.is_empty() || !output::in_colour() { text } else { format!("\u{1b}[{codes}m{text}\u{1b}[0m") }
}
