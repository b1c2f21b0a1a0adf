//! The `cheliped` command.

fn main() -> std::process::ExitCode {
    cheliped_cli::main(|gateway| gateway)
}
