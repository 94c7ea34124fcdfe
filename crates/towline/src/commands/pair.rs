//! `towline pair`.

use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use reqwest::Method;
use towline_app::{OwnKey, Pairing, PairingRequest};
use towline_gate::Role;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the device's key [default: after its system, such as iphone]
    name: Option<String>,
    /// viewer, approver, operator or admin [default: operator]
    #[arg(long)]
    role: Option<Role>,
}

pub(super) async fn run(common: &Common, Args { name, role }: Args) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let pairing = client.fetch(client.api(Method::POST, &["pairings"])?.json(&PairingRequest { name, role })).await?;
    if client.for_people() { show(&pairing) } else { Ok(()) }
}

pub(super) fn show(Pairing { url, local_url, role, .. }: &Pairing) -> anyhow::Result<()> {
    let role = output::name(role);
    output::note(format_args!("This link signs one browser in to the console as {role}, within ten minutes:\n"));
    output::line(url)?;
    let Some(local_url) = local_url else {
        output::note(
            "\nA phone needs an address that it can reach. Put an HTTPS tunnel in front, as \"tailscale serve\" does, and \
             set public_url in the config; docs/console.md shows how.\n",
        );
        return Ok(());
    };
    // Blocks stand for the light parts, as a dark terminal shows them. Colours make that so in a light one too.
    let code = QrCode::with_error_correction_level(url, EcLevel::L)?;
    let code = code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
    let (paint, reset) = if output::in_colour() { ("\u{1b}[97;40m", "\u{1b}[0m") } else { ("", "") };
    output::write(String::from_iter(code.lines().map(|line| format!("\n{paint}{line}{reset}"))).as_bytes())?;
    output::line("")?;
    output::note(format_args!("\nOn this machine, the same link is {local_url}\n"));
    Ok(())
}
