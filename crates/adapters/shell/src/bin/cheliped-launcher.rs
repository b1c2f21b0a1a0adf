//! A launcher as a program of its own, for `Launcher::at`. It serves a gateway whose `main` cannot
//! call `Launcher::init`, such as a test.

fn main() -> Result<(), &'static str> {
    #[cfg(unix)]
    let _ = cheliped_shell::Launcher::init();
    Err("this program is started by a gateway's shell, and has no other use")
}
