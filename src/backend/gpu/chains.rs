//! Chains on a GPU, advanced in dispatches of bounded length.

use super::pace::Pace;
use super::shader::Shader;
use super::{Buffer, Gpu};
use crate::backend::machine::{Machine, record_width};
use crate::backend::{Backend, Job, Tally};
use crate::error::ensure;
use crate::{Model, Result};
use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Instant;
use wgpu::BufferUsages;

/// The twin of `Control` in shaders/gpu/kernel.wgsl.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Control {
    chains: u32,
    first_chain: u32,
    first_draw: u32,
    end_draw: u32,
    turns: u32,
    restart: u32,
    scratch_start: u32,
    nan_bits: u32,
}

// Words of `progress`, as shaders/gpu/kernel.wgsl writes them.
const FINISHED: usize = 0;
const CUT_SHORT: usize = 1;
const MOST_TURNS_LEFT: usize = 2;
const HAS_NAN_POINT: usize = 3;
const EVALUATIONS: usize = 4;
const NANS: usize = 6;
const MACHINE_COUNTS: usize = 8;

/// Records up to this many words come back with every dispatch, which saves a round trip.
const SMALL_RECORDS: usize = 1 << 18;
/// Chains run in waves, so that even one turn of a heavy density is short.
const WAVE_WORK: usize = 1 << 33;

pub struct GpuChains<M> {
    gpu: Arc<Gpu>,
    shader: Shader,
    kernel: wgpu::ComputePipeline,
    pace: Pace,
    dimension: usize,
    settings: Buffer,
    table: Buffer,
    control: Buffer,
    data: Buffer,
    routes: Buffer,
    points: Buffer,
    memory: Buffer,
    records: Buffer,
    progress: Buffer,
    staging: Buffer,
    machine: PhantomData<M>,
}

fn single(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}

impl<M: Machine> GpuChains<M> {
    pub(in crate::backend) fn new(gpu: Arc<Gpu>, model: &Model, chains: usize, team: Option<usize>) -> Result<Self> {
        let mut shader = Shader::new::<M>(model, chains, team, gpu.info.software);
        let storage = |holds| Buffer::new(&gpu, holds, Buffer::STORAGE);
        let mut data = storage("the data");
        data.write(&gpu, &std::mem::take(&mut shader.data))?;
        Ok(Self {
            kernel: gpu.kernel(&shader.source)?,
            pace: Pace::new(shader.work, 1),
            shader,
            dimension: model.dimension,
            settings: Buffer::new(&gpu, "the settings", Buffer::SETTINGS),
            table: storage("the directions"),
            control: Buffer::new(&gpu, "the settings", Buffer::SETTINGS),
            data,
            routes: storage("the chains"),
            points: storage("the points"),
            memory: storage("the model's intermediate arrays"),
            records: storage("the draws"),
            progress: storage("the counts"),
            staging: Buffer::new(&gpu, "the draws", BufferUsages::MAP_READ),
            gpu,
            machine: PhantomData,
        })
    }

    fn progress_words(&self) -> usize {
        MACHINE_COUNTS + 2 * M::COUNTS.len() + self.dimension
    }

    /// Runs as many chains as fit the device at once.
    fn run_wave(&mut self, job: Job, first_chain: usize, records: &mut [f64]) -> Result<Tally> {
        let (gpu, chains, head) = (&*self.gpu.clone(), job.routes.len(), self.progress_words());
        self.routes.write(gpu, job.routes)?;
        self.memory.reserve(gpu, chains * (self.shader.saved_words + self.shader.scratch_words))?;
        self.records.reserve(gpu, records.len())?;
        self.progress.reserve(gpu, head)?;
        self.staging.reserve(gpu, head + records.len())?;
        let bindings = self.bind();
        let mut control = Control {
            chains: chains as u32,
            first_chain: first_chain as u32,
            first_draw: job.first_draw,
            end_draw: job.first_draw + job.draws,
            turns: 0,
            restart: 1,
            scratch_start: (chains * self.shader.saved_words) as u32,
            nan_bits: f32::NAN.to_bits(),
        };
        let eager_words = if records.len() <= SMALL_RECORDS { records.len() } else { 0 };
        let (mut tally, mut finished) = (Tally::default(), 0);
        while finished < chains {
            let started = Instant::now();
            control.turns = self.pace.turns(chains);
            self.control.write(gpu, &[control])?;
            let encoder = self.encode(&bindings, chains, eager_words);
            let progress = self.staging.fetch(gpu, encoder, head + eager_words, |words| {
                finished += words[FINISHED] as usize;
                if finished == chains {
                    widen(&words[head..], records);
                }
                words[..head].to_vec()
            })?;
            ensure!(
                progress[CUT_SHORT] == 0,
                "this model has loops too long for the driver of {}; use the CPU",
                gpu.info.name
            );
            self.pace.observe(chains, control.turns - progress[MOST_TURNS_LEFT], started.elapsed());
            tally.add(read_tally::<M>(&progress));
            control.restart = 0;
        }
        if eager_words == 0 {
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(&self.records.inner, 0, &self.staging.inner, 0, 4 * records.len() as u64);
            self.staging.fetch(gpu, encoder, records.len(), |words| widen(words, records))?;
        }
        Ok(tally)
    }

    fn bind(&self) -> wgpu::BindGroup {
        let Self { settings, table, control, data, routes, points, memory, records, progress, .. } = self;
        let buffers = [settings, table, control, data, data, routes, points, memory, records, progress];
        let entries: Vec<_> = (0..)
            .zip(buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.inner.as_entire_binding() })
            .collect();
        self.gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.gpu.layout,
            entries: &entries,
        })
    }

    /// One dispatch, which leaves `progress` and then `record_words` of the records in the staging buffer.
    fn encode(&self, bindings: &wgpu::BindGroup, chains: usize, record_words: usize) -> wgpu::CommandEncoder {
        let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
        encoder.clear_buffer(&self.progress.inner, 0, None);
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.kernel);
        pass.set_bind_group(0, bindings, &[]);
        pass.dispatch_workgroups((chains * self.shader.team).div_ceil(self.shader.workgroup) as u32, 1, 1);
        drop(pass);
        let head = 4 * self.progress_words() as u64;
        encoder.copy_buffer_to_buffer(&self.progress.inner, 0, &self.staging.inner, 0, head);
        encoder.copy_buffer_to_buffer(&self.records.inner, 0, &self.staging.inner, head, 4 * record_words as u64);
        encoder
    }
}

fn widen(words: &[u32], records: &mut [f64]) {
    records
        .par_iter_mut()
        .zip(words)
        .with_min_len(1 << 16)
        .for_each(|(value, &word)| *value = f32::from_bits(word).into());
}

fn read_tally<M: Machine>(progress: &[u32]) -> Tally {
    let count = |at: usize| u64::from(progress[at]) | u64::from(progress[at + 1]) << 32;
    let nan_point = &progress[MACHINE_COUNTS + 2 * M::COUNTS.len()..];
    Tally {
        evaluations: count(EVALUATIONS),
        nans: count(NANS),
        nan_point: (progress[HAS_NAN_POINT] == 1)
            .then(|| nan_point.iter().map(|&word| f32::from_bits(word).into()).collect()),
        counts: (0..M::COUNTS.len()).map(|i| count(MACHINE_COUNTS + 2 * i)).collect(),
    }
}

impl<M: Machine> Backend<M> for GpuChains<M> {
    fn set_points(&mut self, points: &[f64]) -> Result<()> {
        self.points.write(&self.gpu, &single(points))
    }

    fn tune(&mut self, settings: M::Settings, table: &[f64], passes: usize) -> Result<()> {
        self.pace.max_turns = self.shader.max_turns(passes);
        self.settings.write(&self.gpu, &M::settings_words(&settings))?;
        self.table.write(&self.gpu, &single(table))
    }

    fn run(&mut self, job: Job, records: &mut [f64]) -> Result<Tally> {
        let Shader { team, workgroup, saved_words, scratch_words, work, .. } = self.shader;
        let record_words = job.draws as usize * record_width::<M>(self.dimension);
        let by_memory =
            (self.gpu.largest_buffer() - self.progress_words()) / record_words.max(saved_words + scratch_words);
        let by_workgroups = self.gpu.device.limits().max_compute_workgroups_per_dimension as usize * workgroup / team;
        let wave = by_memory.min(by_workgroups).min(WAVE_WORK / work.max(1)).max(1);
        let mut tally = Tally::default();
        for (index, (routes, records)) in
            job.routes.chunks(wave).zip(records.chunks_mut(wave * record_words)).enumerate()
        {
            tally.add(self.run_wave(Job { routes, ..job }, index * wave, records)?);
        }
        Ok(tally)
    }
}
