//! Where the programs are, which cores they run on, and what the hardware is.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

use crate::contender::{Contender, Program, Role};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Which of the two cores a program gets.
#[derive(Clone, Copy)]
pub enum Core {
    /// That of the process under test.
    Measured,
    /// That of the driver, and of the floor server behind a client or a proxy.
    Load,
}

pub struct Machine {
    bench: PathBuf,
    binaries: PathBuf,
    cores: Vec<usize>,
    pinned: bool,
}

impl Machine {
    pub fn new() -> Result<Self> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        Ok(Self {
            bench: Path::new(env!("CARGO_MANIFEST_DIR")).join(".."),
            binaries: env::current_exe()?.with_file_name(""),
            cores: (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect(),
            pinned: false,
        })
    }

    /// Builds or installs what `contenders` need, beside the driver's own binary.
    pub fn build(&self, contenders: &[Contender]) -> Result<()> {
        let mut parts: BTreeSet<_> = contenders.iter().map(|one| one.program().part()).collect();
        if contenders.iter().any(|one| one.role() != Role::Server) {
            parts.insert(Contender::Floor.program().part());
        }
        let status = Command::new(self.bench.join("build")).args(parts).status()?;
        ensure!(status.success(), "the build failed");
        Ok(())
    }

    /// Moves the driver to the load's core, and gives each later program a single core.
    pub fn pin(&mut self) -> Result<()> {
        if self.cores.len() < 2 {
            bail!("pinning needs two cores; pass --unpinned");
        }
        let mut load = CpuSet::new();
        load.set(self.number(Core::Load))?;
        sched_setaffinity(THIS_THREAD, &load)?;
        self.pinned = true;
        Ok(())
    }

    fn number(&self, core: Core) -> usize {
        match core {
            Core::Load => self.cores[0],
            Core::Measured => self.cores[1],
        }
    }

    /// The start of the command line that runs `contender` on `core`.
    pub fn command_line(&self, contender: Contender, core: Core) -> Vec<String> {
        let mut words = Vec::new();
        if self.pinned {
            // taskset replaces itself with the program, which thus has the child's process id.
            words.extend(["taskset".into(), "-c".into(), self.number(core).to_string()]);
        }
        let path = |folder: &Path, name: &str| folder.join(name).display().to_string();
        let node = path(&self.bench, "../.cache/node22/node_modules/node/bin/node");
        match contender.program() {
            Program::Rust(binary, args) => {
                words.push(path(&self.binaries, binary));
                words.extend(args.iter().map(ToString::to_string));
            }
            Program::Typescript(script) => {
                words.extend([node, path(&self.bench.join("peers/typescript"), script)])
            }
            Program::Python(script) => {
                let folder = self.bench.join("peers/python");
                words.extend([path(&folder, ".venv/bin/python"), path(&folder, script)]);
            }
            Program::Go => words.push(path(&self.bench, "peers/go/bin/echo")),
            Program::Java => {
                let target = path(&self.bench, "peers/java/target");
                words.extend(["java", "-XX:+UseSerialGC", "-Xmn256m"].map(String::from));
                words.extend([
                    format!("-Dcatalina.base={target}/tomcat"),
                    format!("--class-path={target}/main.jar:{target}/lib/*"),
                    "bench.Echo".into(),
                ]);
            }
            Program::Npm(command) => {
                words
                    .extend([node, path(&self.bench.join("peers/npm/node_modules/.bin"), command)]);
            }
        }
        words
    }

    /// Where a contender's files go.
    pub fn folder_for(&self, contender: Contender) -> PathBuf {
        self.binaries.join(format!("{contender}.files"))
    }

    pub fn describe(&self) -> Result<String> {
        let cpus = fs::read_to_string("/proc/cpuinfo")?;
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
        let rustc = Command::new("rustc").arg("--version").output().context("running rustc")?;
        Ok(format!(
            "{} cores of {}, Linux {}, {}, {}",
            self.cores.len(),
            model.unwrap_or(env::consts::ARCH),
            kernel.trim(),
            String::from_utf8(rustc.stdout)?.trim(),
            if self.pinned { "pinned" } else { "unpinned" },
        ))
    }
}
