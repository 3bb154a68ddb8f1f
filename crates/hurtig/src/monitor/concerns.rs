//! Reads from a job's figures why it is stuck or slow, and says so.

use std::time::Duration;

use super::{
    CheckpointStep, JobState, Sample,
    journal::since,
    sampler::TaskSample,
    status::{Concern, Operator, OperatorInstance, OperatorKind, Stage, Status},
};

/// What takes less is no concern.
const LONG_WAIT: Duration = Duration::from_secs(3);
const LONG_CHECKPOINT: Duration = Duration::from_secs(10);
const LONG_STANDSTILL: Duration = Duration::from_secs(10);

/// A job is at its limit if a source is idle for fewer milliseconds a second than this.
const LEAST_IDLE: f64 = 200.0;

/// An operator with fewer busy milliseconds a second is not what limits it.
const LEAST_BUSY: f64 = 100.0;

/// Sets the concerns and the bottleneck. `missing` are the processes that the job waits for.
pub(super) fn find(status: &mut Status, samples: &[&Sample], missing: Option<&str>) {
    if status.state.is_final() {
        return;
    }
    let mut found = Found(Vec::new());
    found.about_start(status, missing);
    if status.state != JobState::Restarting {
        found.about_processes(status);
        let is_flowing = |own: &OperatorInstance| own.records_out.per_second > 0.0;
        // In a bounded job, one step waits for the one before as a matter of course.
        let is_advancing =
            status.is_bounded && operators(status).flat_map(|own| &own.instances).any(is_flowing);
        for (index, stage) in status.stages.iter().enumerate() {
            let tasks = samples.iter().flat_map(|own| &own.tasks);
            let tasks: Vec<_> = tasks.filter(|own| own.stage == index).collect();
            found.about_calls(stage, &tasks);
            if !is_advancing {
                found.about_waits(stage, &tasks);
            }
            found.about_time(status, stage, &tasks);
        }
        found.about_checkpoints(status);
        let bottleneck = bottleneck(status);
        if let Some((operator, busy)) = bottleneck {
            let (name, percent) = (&operator.name, busy / 10.0);
            let text =
                format!("`{name}` limits the job's speed: it is busy {percent:.0}% of the time");
            found.slow(Some(operator), text);
        }
        operators(status).for_each(|operator| found.about_records(operator));
        status.bottleneck = bottleneck.map(|(operator, _)| operator.id.clone());
    }
    found.0.sort_by_key(|concern| !concern.is_blocking);
    status.concerns = found.0;
}

/// With the milliseconds a second of its busiest instance. The stages share the workers, so none need
/// be busy all the time for the job to be at its limit.
fn bottleneck(status: &Status) -> Option<(&Operator, f64)> {
    let stages = status.stages.iter();
    let sources = stages.filter(|stage| stage.operators[0].kind == OperatorKind::Source);
    let is_at_limit = sources
        .flat_map(|stage| &stage.instances)
        .any(|own| own.busy.per_second + own.back_pressured.per_second > 1_000.0 - LEAST_IDLE);
    let busy =
        |own: &Operator| own.instances.iter().map(|own| own.busy.per_second).fold(0.0, f64::max);
    let busiest = operators(status).map(|own| (own, busy(own))).max_by(|a, b| a.1.total_cmp(&b.1));
    busiest.filter(|&(_, busy)| busy > 1_000.0 - LEAST_IDLE || (is_at_limit && busy > LEAST_BUSY))
}

fn operators(status: &Status) -> impl Iterator<Item = &Operator> {
    status.stages.iter().flat_map(|stage| &stage.operators)
}

struct Found(Vec<Concern>);

impl Found {
    fn add(&mut self, is_blocking: bool, operator: Option<&Operator>, text: String) {
        self.0.push(Concern { is_blocking, text, operator: operator.map(|own| own.id.clone()) });
    }

    fn blocking(&mut self, operator: Option<&Operator>, text: String) {
        self.add(true, operator, text);
    }

    fn slow(&mut self, operator: Option<&Operator>, text: String) {
        self.add(false, operator, text);
    }

    fn about_start(&mut self, status: &Status, missing: Option<&str>) {
        let lasted = Duration::from_millis(since(status.entered[&status.state]));
        if let Some(missing) = missing {
            self.blocking(None, format!("The job is waiting for {missing}"));
        } else if status.state == JobState::Initializing && lasted > LONG_WAIT {
            let what = "preparing its sources and sinks, and restoring its state";
            self.blocking(None, format!("For {} the job has been {what}", spell(lasted)));
        }
        let failure = status.failures.first().filter(|_| status.state == JobState::Restarting);
        if let Some(failure) = failure {
            let operator =
                operators(status).find(|own| Some(&own.name) == failure.operator.as_ref());
            self.blocking(operator, format!("The job is restarting: {}", failure.message));
        }
    }

    /// All fall silent when the workers have ended, though the sinks may have more to do.
    fn about_processes(&mut self, status: &Status) {
        let own = status.processes[0].heard_at.map_or(0, since);
        for (index, process) in status.processes.iter().enumerate().skip(1) {
            let silence = Duration::from_millis(process.heard_at.map_or(0, since));
            if silence > LONG_WAIT.max(Duration::from_millis(own) + LONG_WAIT / 2) {
                let (host, time) = (&process.host, spell(silence));
                self.blocking(
                    None,
                    format!("Process {index} on {host} has been silent for {time}"),
                );
            }
        }
    }

    fn about_calls(&mut self, stage: &Stage, tasks: &[&TaskSample]) {
        let calls = tasks.iter().filter_map(|task| Some((task.call?, task.index)));
        let longest = calls.max_by_key(|((_, time), _)| *time);
        if let Some(((slot, time), instance)) = longest.filter(|((_, time), _)| *time > LONG_WAIT) {
            // The slots after the operators are those of the key selectors that follow.
            let (who, operator) = match stage.operators.get(slot) {
                Some(own) => (format!("`{}`", own.name), Some(own)),
                None => (format!("the partitioner after `{}`", stage.name), None),
            };
            let text = format!("Instance {instance} of {who} has not returned for {}", spell(time));
            self.blocking(operator, text);
        }
    }

    fn about_waits(&mut self, stage: &Stage, tasks: &[&TaskSample]) {
        let longest = |wait: fn(&TaskSample) -> Duration| {
            tasks.iter().map(|task| wait(task)).max().filter(|time| *time > LONG_WAIT)
        };
        let variables = longest(|task| task.awaits_variables).zip(Some("its broadcast variables"));
        let rules =
            longest(|task| task.awaits_rules).zip(Some("the rules that were there at the start"));
        if let Some((time, what)) = variables.or(rules) {
            let head = &stage.operators[0];
            let text = format!("`{}` has been waiting {} for {what}", head.name, spell(time));
            self.blocking(Some(head), text);
        }
    }

    /// Only keyed operators have timers and windows that wait for a watermark.
    fn about_time(&mut self, status: &Status, stage: &Stage, tasks: &[&TaskSample]) {
        let head = &stage.operators[0];
        let stands = tasks.iter().map(|task| task.operators[0].watermark_stands).max();
        let stands = stands.filter(|time| *time > LONG_STANDSTILL);
        let Some(time) = stands.filter(|_| head.is_keyed && head.has_event_time) else { return };
        let (name, time) = (&head.name, spell(time));
        let mut text = format!("`{name}` gets records, but its watermark has not moved for {time}");
        let input = stage.inputs.iter().find(|input| input.holds_watermark);
        if let Some(sender) =
            input.and_then(|input| operators(status).find(|own| own.id == input.operator))
        {
            text += &format!("; the input from `{}` holds it back", sender.name);
        }
        // With several groups of streams, the slowest split may belong to another.
        if let [holder] = &status.watermark_holders[..] {
            text += &format!("; the slowest split is {} of `{}`", holder.split, holder.source);
        }
        self.slow(Some(head), text);
    }

    fn about_checkpoints(&mut self, status: &Status) {
        let Some(latest) = status.checkpoints.history.first() else { return };
        let (id, time) = (latest.id, Duration::from_millis(latest.duration));
        let (what, least) = match latest.step {
            CheckpointStep::Snapshotting => ("for every operator's snapshot", LONG_CHECKPOINT),
            CheckpointStep::Writing => ("for its files to be written", LONG_CHECKPOINT),
            CheckpointStep::Committing => ("for the sinks, and the job stands still", LONG_WAIT),
            CheckpointStep::Completed | CheckpointStep::Failed => ("", Duration::MAX),
        };
        if time > least {
            let text = format!("After {}, checkpoint {id} is waiting {what}", spell(time));
            self.add(latest.step == CheckpointStep::Committing, None, text);
        }
        let ended = status.checkpoints.history.iter().find(|own| own.has_ended());
        if let Some(cause) =
            ended.filter(|own| !own.is_savepoint).and_then(|own| own.failure.as_ref())
        {
            self.slow(None, format!("The last checkpoint has failed: {cause}"));
        }
    }

    fn about_records(&mut self, operator: &Operator) {
        let (name, instances) = (&operator.name, &operator.instances);
        let is_heavy = |share: f64| instances.len() > 1 && share > 1.5 / instances.len() as f64;
        // At a trickle, a heavy key troubles nobody.
        let is_flowing = instances.iter().any(|own| own.records_in.per_second >= 100.0);
        if let Some(heavy) =
            operator.heavy_keys.first().filter(|own| is_flowing && is_heavy(own.share))
        {
            let (key, percent, instance) = (&heavy.key, heavy.share * 100.0, heavy.instance);
            let text = format!(
                "The key {key} has {percent:.0}% of the records of `{name}`, all for instance {instance}"
            );
            self.slow(Some(operator), text);
        }
        if let late @ 1.. = instances.iter().map(|own| own.late_records).sum::<u64>() {
            self.slow(Some(operator), format!("`{name}` has dropped late records: {late} so far"));
        }
    }
}

fn spell(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7_200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3_600),
    }
}
