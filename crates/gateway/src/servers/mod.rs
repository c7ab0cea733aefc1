//! Servers as hosts define them: a command or a URL, with `${VARIABLES}`.
//!
//! ```no_run
//! use mcp_extend_gateway::servers::{self, Location};
//!
//! for (name, definition) in servers::read(".vscode/mcp.json")? {
//!     match definition.resolve()? {
//!         Location::Program(program) => println!("{name} runs {:?}", program.command().get_program()),
//!         Location::Remote { url, .. } => println!("{name} is at {url}"),
//!     }
//! }
//! # Ok::<(), servers::DefinitionError>(())
//! ```

mod file;
mod variables;

use std::{
    collections::BTreeMap,
    env, fmt,
    path::{Path, PathBuf},
    process::Command,
};

use http::{HeaderMap, HeaderName, HeaderValue};
use mcp_extend::Transport;

pub use self::file::read;
use self::variables::{expand, is_inherited};

/// Why a file or a definition cannot be used. It never quotes a value, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct DefinitionError(String);

/// One server, as it was written down.
///
/// | In a value | Is replaced by |
/// | --- | --- |
/// | `${NAME}`, `${env:NAME}` | That environment variable, which must be set |
/// | `${NAME:-text}` | The same, or `text` if it is unset or empty |
/// | `${input:api-key}` | The variable `API_KEY` |
/// | `${workspaceFolder}`, `${userHome}` | [`folder`](Self::folder), and the user's home |
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Definition {
    /// The program to start.
    pub command: Option<String>,
    /// Its arguments. A variable that its own `env` sets is left for it to replace.
    pub args: Vec<String>,
    /// Its environment, besides the few variables that every program needs, such as `PATH`.
    pub env: BTreeMap<String, String>,
    /// A `.env` file, which `env` goes before.
    pub env_file: Option<String>,
    /// Where it runs, if not in `folder`.
    pub cwd: Option<String>,
    /// The HTTP endpoint.
    pub url: Option<String>,
    /// Sent with each HTTP request.
    pub headers: BTreeMap<String, String>,
    /// Where relative paths start.
    pub folder: PathBuf,
    /// Why its entry in the file could not be read.
    mistake: Option<String>,
}

/// Where a server is.
#[derive(Debug, Clone)]
pub enum Location {
    /// It is started here.
    Program(Program),
    /// It is reached by HTTP.
    Remote {
        /// Its endpoint.
        url: String,
        /// Marked as sensitive.
        headers: HeaderMap,
    },
}

/// A program with its arguments, environment and folder.
#[derive(Clone)]
pub struct Program {
    program: PathBuf,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    folder: PathBuf,
}

impl Program {
    /// The command that starts it. It inherits only the variables that every program needs, so it
    /// gets no secret that was meant for another.
    pub fn command(&self) -> Command {
        let mut command = Transport::command(&self.program);
        let inherited = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited));
        command.args(&self.args).current_dir(&self.folder);
        command.env_clear().envs(inherited).envs(&self.env);
        command
    }
}

impl Definition {
    /// Replaces the variables, and checks the result.
    pub fn resolve(&self) -> Result<Location, DefinitionError> {
        if let Some(mistake) = &self.mistake {
            return Err(DefinitionError(mistake.clone()));
        }
        let location = match (&self.command, &self.url) {
            (Some(command), None) => self.program(command).map(Location::Program),
            (None, Some(url)) => self.remote(url),
            _ => Err("give it either a `command` or a `url`".into()),
        };
        location.map_err(DefinitionError)
    }

    /// The environment variables that it takes values from, but for those that every program gets.
    pub fn secrets(&self) -> Vec<String> {
        let texts = self.command.iter().chain(&self.url).chain(&self.args);
        let texts = texts.chain(self.env.values()).chain(self.headers.values());
        texts.flat_map(|text| variables::names(text)).filter(|name| !is_inherited(name)).collect()
    }

    fn expand(&self, text: &str) -> Result<String, String> {
        expand(text, &self.folder, |_| false)
    }

    fn path(&self, text: &str) -> Result<PathBuf, String> {
        match text.strip_prefix("~/") {
            Some(rest) => self.expand(&format!("${{userHome}}/{rest}")),
            None => self.expand(text),
        }
        .map(PathBuf::from)
    }

    fn program(&self, command: &str) -> Result<Program, String> {
        if !self.headers.is_empty() {
            return Err("`headers` are for a `url`; a `command` takes `env`".into());
        }
        let folder = self.folder.join(self.path(self.cwd.as_deref().unwrap_or("."))?);
        let folder = std::path::absolute(folder).map_err(|error| error.to_string())?;
        let mut program = self.path(command)?;
        if program.components().count() > 1 {
            program = folder.join(program);
        }
        let mut env = match &self.env_file {
            Some(file) => read_env_file(&self.folder.join(self.path(file)?))?,
            None => BTreeMap::new(),
        };
        for (name, value) in &self.env {
            env.insert(name.clone(), self.expand(value)?);
        }
        // Such a value was put into `env` to keep it out of the list of processes.
        let is_own = |name: &str| env.contains_key(name) && env::var_os(name).is_none();
        let args = self.args.iter().map(|arg| expand(arg, &self.folder, is_own));
        Ok(Program { program, args: args.collect::<Result<_, _>>()?, env, folder })
    }

    fn remote(&self, url: &str) -> Result<Location, String> {
        let url = self.expand(url)?.trim().to_owned();
        if !url::Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err("its `url` is invalid; write it like https://example.com/mcp".into());
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let name = HeaderName::try_from(name).map_err(|_| "a header's name is invalid")?;
            let value = HeaderValue::try_from(self.expand(value)?.trim());
            let mut value =
                value.map_err(|_| format!("the header `{name}` has an invalid value"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Location::Remote { url, headers })
    }
}

fn read_env_file(path: &Path) -> Result<BTreeMap<String, String>, String> {
    let text = read_text(path)?;
    let variables = dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>();
    variables.map_err(|_| format!("{} has a line that is not NAME=value", path.display()))
}

fn read_text(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path);
    let bytes = bytes.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(format!("{} is not UTF-8 text; save it as that", path.display())),
    }
}

/// Values are left out: they may be secrets.
impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Definition").field("command", &self.command).finish_non_exhaustive()
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("program", &self.program).finish_non_exhaustive()
    }
}
