//! Servers from Maven's repository, each started by a small class in `java/`.

use std::process::Command;

use crate::install::{installed, required};
use crate::{run, write};

const COPY: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";
const LOGGING: [&str; 2] = ["org.slf4j:slf4j-api:2.0.17", "org.slf4j:slf4j-simple:2.0.17"];

/// For a server that lives for seconds, the optimising compiler costs more than it gives.
pub(crate) const SHORT_LIVED: [&str; 2] = ["-Xmx512m", "-XX:TieredStopAtLevel=1"];

pub(crate) struct JavaProgram {
    pub(crate) class: &'static str,
    pub(crate) source: &'static str,
    /// Each as `group:artifact:version`.
    pub(crate) artifacts: &'static [&'static str],
}

impl JavaProgram {
    pub(crate) fn command(&self, options: &[&str]) -> Command {
        self.other_command(self.class, options)
    }

    /// Runs another class from the program's libraries.
    pub(crate) fn other_command(&self, class: &str, options: &[&str]) -> Command {
        let mut command = Command::new(required("java"));
        command
            .args(["-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true"])
            .args(["-Djava.io.tmpdir=.", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"])
            .args(options)
            .args(["-cp", &self.class_path(), class]);
        command
    }

    /// Installs the program, unless that has been done.
    pub(crate) fn class_path(&self) -> String {
        let name = self.class.to_lowercase();
        let pom = self.pom();
        let jars = installed(&format!("{name}-jars"), &pom, |folder| {
            write(&folder.join("pom.xml"), &pom);
            run(Command::new(required("mvn"))
                .args(["--batch-mode", "--quiet", COPY, "-DoutputDirectory=."])
                .current_dir(folder));
        });
        let jars = format!("{}/*", jars.display());
        let classes = installed(&name, (&pom, self.source), |folder| {
            let source = folder.join(self.class).with_extension("java");
            write(&source, self.source);
            run(Command::new(required("javac"))
                .args(["--release", "17", "-proc:none", "-cp", &jars])
                .arg(source));
        });
        format!("{}:{jars}", classes.display())
    }

    fn pom(&self) -> String {
        let element = |artifact: &str| -> String {
            let parts = ["groupId", "artifactId", "version"].into_iter().zip(artifact.split(':'));
            parts.map(|(tag, value)| format!("<{tag}>{value}</{tag}>")).collect()
        };
        let dependencies: String = (LOGGING.iter().chain(self.artifacts))
            .map(|artifact| format!("<dependency>{}</dependency>", element(artifact)))
            .collect();
        format!(
            "<project><modelVersion>4.0.0</modelVersion>{}\
             <dependencies>{dependencies}</dependencies></project>",
            element("hurtig:server:0")
        )
    }
}
