//! `cheliped gateway install`: the gateway as a service of the user's, under systemd or launchd.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, ensure};
use cheliped::config::{Config, Environment};
use clap::{Args, Subcommand, ValueEnum};

use crate::output::print;

const UNIT: &str = "cheliped-gateway.service";
const LABEL: &str = "cheliped.gateway";

#[derive(Subcommand)]
pub(crate) enum Service {
    /// Start the gateway as a service, now and at each login
    Install {
        #[command(flatten)]
        choice: Choice,
        /// Only print the service's file
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop and remove that service. The state folder stays
    Uninstall(Choice),
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Choice {
    /// The service manager
    #[arg(long, default_value = if cfg!(target_os = "macos") { "launchd" } else { "systemd" })]
    manager: Manager,
}

#[derive(ValueEnum, Clone, Copy)]
enum Manager {
    Systemd,
    Launchd,
}

/// How the gateway is started.
struct Start {
    words: Vec<String>,
    variables: Vec<(&'static str, String)>,
}

impl Service {
    /// `config` and `port` are those that the command line names.
    pub(crate) fn run(
        &self,
        config: Option<&Path>,
        port: Option<u16>,
        environment: &Environment,
    ) -> anyhow::Result<()> {
        let (Self::Install { choice: Choice { manager }, .. }
        | Self::Uninstall(Choice { manager })) = *self;
        let file = manager.file(environment.home().context("HOME is not set")?);
        let Self::Install { dry_run, .. } = self else {
            ensure!(file.exists(), "there is no {}", file.display());
            // It may not be loaded, and has to go all the same.
            let stopped = run(&manager.stop());
            fs::remove_file(&file)?;
            stopped.or_else(|error| print(format_args!("{error:#}")))?;
            return Ok(print(format_args!("Removed {}.", file.display()))?);
        };
        let start = Start::new(config, port, environment)?;
        let text = manager.describe(&start);
        if *dry_run {
            return Ok(print(text)?);
        }
        file.parent().map(fs::create_dir_all).transpose()?;
        fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
        print(format_args!("Wrote {}.", file.display()))?;
        manager.start(&file)?;
        Ok(print(format_args!(
            "The gateway is starting; `cheliped logs` shows how. It does not see this shell's variables, so keys belong in {}.{}",
            environment.state_dir()?.join(".env").display(),
            match manager {
                Manager::Systemd =>
                    " To keep it running after you log out, run `loginctl enable-linger`.",
                Manager::Launchd => "",
            }
        ))?)
    }
}

impl Start {
    /// Fails if a gateway that is started this way would refuse its config.
    fn new(
        config: Option<&Path>,
        port: Option<u16>,
        environment: &Environment,
    ) -> anyhow::Result<Self> {
        let text = |path: &Path| {
            let path = std::path::absolute(path)?;
            let text = path.to_str().filter(|text| !text.contains(char::is_control));
            text.map(String::from)
                .with_context(|| format!("a service cannot name the path {path:?}"))
        };
        let mut variables = vec![
            ("CHELIPED_STATE_DIR", text(&environment.state_dir()?)?),
            ("CHELIPED_CONFIG_PATH", text(&Config::file(config, environment)?)?),
        ];
        let usual = ["HOME", "PATH", "LANG", "TZ"].into_iter();
        let usual = usual.filter_map(|name| Some((name, env::var(name).ok()?)));
        variables.extend(usual.filter(|(_, value)| !value.contains(char::is_control)));
        let advice = "a service does not see this shell's variables, so put those that the config needs into .env in the state folder";
        Config::load(None, &environment.clone().variables(variables.clone())).context(advice)?;
        let mut words = vec![text(&env::current_exe()?)?, "gateway".into()];
        words.extend(port.into_iter().flat_map(|port| ["--port".into(), port.to_string()]));
        Ok(Self { words, variables })
    }
}

impl Manager {
    fn file(self, home: &Path) -> PathBuf {
        match self {
            Self::Systemd => home.join(".config/systemd/user").join(UNIT),
            Self::Launchd => home.join(format!("Library/LaunchAgents/{LABEL}.plist")),
        }
    }

    /// Both give running turns the five minutes that the gateway lets them have.
    fn describe(self, Start { words, variables }: &Start) -> String {
        match self {
            Self::Systemd => {
                let quote = |text: &str| {
                    format!(
                        "\"{}\"",
                        text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%")
                    )
                };
                let command = Vec::from_iter(words.iter().map(|word| quote(word))).join(" ");
                let variables = variables.iter().map(|(name, value)| {
                    format!("Environment={}\n", quote(&format!("{name}={value}")))
                });
                format!(
                    "[Unit]\nDescription=Cheliped gateway\n\n[Service]\nExecStart={command}\n{}\
                     Restart=always\nRestartSec=5\nRestartPreventExitStatus={}\nKillMode=mixed\n\
                     OOMPolicy=continue\nTimeoutStopSec=330\n\n[Install]\nWantedBy=default.target\n",
                    String::from_iter(variables),
                    crate::BAD_CONFIG,
                )
            }
            Self::Launchd => {
                let string = |text: &str| {
                    format!(
                        "<string>{}</string>",
                        text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
                    )
                };
                let words = String::from_iter(words.iter().map(|word| string(word)));
                let variables = variables
                    .iter()
                    .map(|(name, value)| format!("<key>{name}</key>{}", string(value)));
                format!(
                    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n\
                     <key>Label</key><string>{LABEL}</string>\n\
                     <key>ProgramArguments</key><array>{words}</array>\n\
                     <key>EnvironmentVariables</key><dict>{}</dict>\n\
                     <key>RunAtLoad</key><true/>\n<key>KeepAlive</key><true/>\n\
                     <key>ExitTimeOut</key><integer>330</integer>\n</dict></plist>\n",
                    String::from_iter(variables),
                )
            }
        }
    }

    fn start(self, file: &Path) -> anyhow::Result<()> {
        match self {
            Self::Systemd => {
                let steps: [&[&str]; 3] =
                    [&["daemon-reload"], &["enable", UNIT], &["restart", UNIT]];
                steps
                    .into_iter()
                    .try_for_each(|step| run(&[&["systemctl", "--user"], step].concat()))
            }
            Self::Launchd => {
                // An earlier install may be loaded.
                let _ = run(&self.stop());
                run(&["launchctl", "bootstrap", &domain(), &file.to_string_lossy()])
            }
        }
    }

    fn stop(self) -> Vec<String> {
        match self {
            Self::Systemd => {
                ["systemctl", "--user", "disable", "--now", UNIT].map(String::from).into()
            }
            Self::Launchd => {
                vec!["launchctl".into(), "bootout".into(), format!("{}/{LABEL}", domain())]
            }
        }
    }
}

/// The domain of the user's services under launchd.
fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn run(words: &[impl AsRef<str>]) -> anyhow::Result<()> {
    let words = Vec::from_iter(words.iter().map(AsRef::as_ref));
    let failed = || format!("`{}` failed", words.join(" "));
    let (program, arguments) = words.split_first().with_context(failed)?;
    let output = Command::new(program).args(arguments).output().with_context(failed)?;
    ensure!(
        output.status.success(),
        "{}: {}",
        failed(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
