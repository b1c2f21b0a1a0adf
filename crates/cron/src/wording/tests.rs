use super::*;

#[test]
fn a_command_is_one_line_that_starts_like_one() {
    for command in [
        "git pull",
        "A=1 B_2=x ./run.sh now",
        "cd /srv && ls",
        "~/bin/x",
        r"C:\x.bat",
        "make",
        "make clean all",
        "make -j4 the thing",
    ] {
        assert!(is_command(command), "{command}");
    }
    for prose in [
        "make a summary",
        "make sure",
        "make coffee for everyone",
        "Git pull",
        "cd",
        "git pull\nand report",
        "gopher news",
        "go through my inbox",
        "x=1 git pull",
        "",
    ] {
        assert!(!is_command(prose), "{prose}");
    }
}

#[test]
fn an_acknowledgement_is_nothing_but_a_promise() {
    for promise in [
        "On it!",
        "ON   IT, one moment.",
        "I’ll gather the numbers.",
        "It will auto-announce when done",
    ] {
        assert!(is_acknowledgement(promise), "{promise}");
    }
    let long = format!("on it{}", " word".repeat(44));
    for result in [
        "Sales on items rose.",
        "London it is.",
        "Your dentist appointment starts in a few minutes.",
        "On it: the rent is due.",
        "The cat is on it.",
        "OK",
        "NO_REPLY",
        "",
        &long,
    ] {
        assert!(!is_acknowledgement(result), "{result}");
    }
}
