use std::collections::BTreeMap;

use cheliped_types::Token;
use cheliped_types::{is_default, record, words};

record! {
    /// How to run one program. In arguments, `{sessionId}` stands for its session's id.
    pub struct CliConfig {
        /// The program. It is started directly, never through a shell.
        command: String,
    } optional {
        /// The arguments for a new session.
        args: Vec<String>,
        /// The arguments for a continued one, in place of `args` and `sessionArgs`.
        resume_args: Option<Vec<String>>,
        /// Further arguments that name the session.
        session_args: Vec<String>,
        /// When it is told a session's id.
        session_mode: SessionMode,
        /// How it gets the prompt.
        input: Input,
        /// The longest prompt that goes as an argument. A longer one goes to standard input.
        max_prompt_arg_chars: Option<usize>,
        /// What it prints.
        output: Output,
        /// The flag before the model's id.
        model_arg: Option<String>,
        /// The flag before the system prompt. Without one, that goes before a new session's prompt.
        system_prompt_arg: Option<String>,
        /// The flag before each image's file. Without one, the prompt names the files.
        image_arg: Option<String>,
        /// The program's whole environment. Nothing is inherited.
        env: BTreeMap<String, Token>,
        /// Whether only one of its processes may run at a time.
        serialize: bool,
    }
}

words! {
    /// How a program gets the prompt.
    #[derive(Default)]
    pub enum Input {
        /// As its last argument.
        #[default]
        Arg = "arg",
        /// On standard input.
        Stdin = "stdin",
    }

    /// What a program prints.
    #[derive(Default)]
    pub enum Output {
        /// The answer.
        #[default]
        Text = "text",
        /// One JSON object with the answer.
        Json = "json",
        /// A JSON object on each line. The last answer counts.
        Jsonl = "jsonl",
    }

    /// When a program is told a session's id.
    #[derive(Default)]
    pub enum SessionMode {
        /// Once it has reported one.
        #[default]
        Existing = "existing",
        /// Always: a new session gets an id of ours.
        Always = "always",
        /// Never. Each turn is told the conversation so far.
        None = "none",
    }
}
