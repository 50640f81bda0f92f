//! The GPU backend: one kernel that fuses a machine with a density, over chains that stay in buffers.

mod chains;
mod pace;
mod shader;

pub(super) use chains::GpuChains;
pub(super) use shader::choose_team;

use super::{DeviceInfo, DeviceKind};
use crate::{Error, Result};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use wgpu::{BufferUsages, DeviceType};

/// No buffer is made larger than this, whatever the device allows, since it may share its memory.
const LARGEST_BUFFER: u64 = 1 << 30;
/// Compiled kernels that a device remembers.
const CACHED_KERNELS: usize = 32;

/// How the kernel uses each binding, in order. lavapipe compiles a kernel again, and leaks it, at every
/// dispatch that loops on a uniform, so a software driver gets its settings in storage buffers.
fn bindings(is_software: bool) -> [wgpu::BufferBindingType; 10] {
    use wgpu::BufferBindingType::{Storage, Uniform};
    let (input, output) = (Storage { read_only: true }, Storage { read_only: false });
    let settings = if is_software { input } else { Uniform };
    [settings, input, settings, input, input, input, output, output, output, output]
}

pub(super) struct Gpu {
    pub info: DeviceInfo,
    device: wgpu::Device,
    queue: wgpu::Queue,
    layout: wgpu::BindGroupLayout,
    kernels: Mutex<HashMap<String, wgpu::ComputePipeline>>,
    /// The first error that wgpu reported, which it would otherwise panic with.
    failure: Arc<Mutex<Option<String>>>,
}

fn failed(cause: impl ToString) -> Error {
    Error::Gpu(cause.to_string())
}

impl Gpu {
    /// Best first.
    pub fn adapters() -> Vec<wgpu::Adapter> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        let mut adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
        adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        });
        adapters
    }

    pub fn describe(adapter: &wgpu::Adapter) -> DeviceInfo {
        let info = adapter.get_info();
        DeviceInfo {
            kind: DeviceKind::Gpu,
            name: format!("{}, {:?}", info.name, info.backend),
            software: info.device_type == DeviceType::Cpu,
        }
    }

    pub fn open(adapter: &wgpu::Adapter) -> Result<Self> {
        let descriptor = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
        let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).map_err(failed)?;
        let (info, failure) = (Self::describe(adapter), Arc::new(Mutex::new(None)));
        let first = failure.clone();
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            first.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error.to_string());
        }));
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let entries: Vec<_> = (0..).zip(bindings(info.software)).map(entry).collect();
        let layout =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        Ok(Self { info, device, queue, layout, kernels: Mutex::default(), failure })
    }

    fn check(&self) -> Result<()> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), |cause| Err(failed(cause)))
    }

    /// The most 32-bit words that one buffer may hold.
    fn largest_buffer(&self) -> usize {
        let limits = self.device.limits();
        (LARGEST_BUFFER.min(limits.max_storage_buffer_binding_size).min(limits.max_buffer_size) / 4) as usize
    }

    fn kernel(&self, source: &str) -> Result<wgpu::ComputePipeline> {
        let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = kernels.get(source) {
            return Ok(kernel.clone());
        }
        let text = if self.info.software {
            source.replace("var<uniform>", "var<storage, read>").into()
        } else {
            source.into()
        };
        let descriptor = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(text) };
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: the only check left out guards against endless loops, and it makes short loops several
        // times slower. Every loop in shaders/ and from src/graph/wgsl/ counts up to a bound that its
        // body does not change, or halves a width of at most 2^30 down to 1.
        #[allow(unsafe_code)]
        let module = unsafe { self.device.create_shader_module_trusted(descriptor, checks) };
        let layouts =
            wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&self.layout)], ..Default::default() };
        let kernel = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&self.device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: None,
            // The kernel writes workgroup memory before it reads it.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        self.check()?;
        if kernels.len() == CACHED_KERNELS {
            kernels.clear();
        }
        kernels.insert(source.to_owned(), kernel.clone());
        Ok(kernel)
    }
}

/// A buffer that grows when it has to, losing its contents.
struct Buffer {
    inner: wgpu::Buffer,
    /// What it holds, for the message if that is too large.
    holds: &'static str,
}

impl Buffer {
    const STORAGE: BufferUsages = BufferUsages::STORAGE.union(BufferUsages::COPY_SRC);
    const SETTINGS: BufferUsages = BufferUsages::STORAGE.union(BufferUsages::UNIFORM);

    fn new(gpu: &Gpu, holds: &'static str, usage: BufferUsages) -> Self {
        Self { inner: Self::allocate(gpu, 64, usage), holds }
    }

    fn allocate(gpu: &Gpu, words: usize, usage: BufferUsages) -> wgpu::Buffer {
        let size = 4 * words.next_multiple_of(4) as u64;
        gpu.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage: usage | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        })
    }

    fn reserve(&mut self, gpu: &Gpu, words: usize) -> Result<()> {
        let megabytes = |words: usize| words * 4 / 1_000_000;
        let (needed, limit) = (megabytes(words), megabytes(gpu.largest_buffer()));
        crate::error::ensure!(
            words <= gpu.largest_buffer(),
            "{} need {needed} MB, and this GPU's buffers hold {limit} MB; use the CPU, or a smaller run",
            self.holds
        );
        if self.inner.size() < 4 * words as u64 {
            self.inner = Self::allocate(gpu, words, self.inner.usage());
        }
        gpu.check()
    }

    fn write<T: bytemuck::Pod>(&mut self, gpu: &Gpu, values: &[T]) -> Result<()> {
        self.reserve(gpu, size_of_val(values) / 4)?;
        gpu.queue.write_buffer(&self.inner, 0, bytemuck::cast_slice(values));
        Ok(())
    }

    /// Submits the encoder's work, and then passes the first `words` of this staging buffer to `read`.
    fn fetch<T>(
        &self,
        gpu: &Gpu,
        encoder: wgpu::CommandEncoder,
        words: usize,
        read: impl FnOnce(&[u32]) -> T,
    ) -> Result<T> {
        let (range, (sender, receiver)) = (..4 * words as u64, std::sync::mpsc::channel());
        gpu.queue.submit([encoder.finish()]);
        self.inner.map_async(wgpu::MapMode::Read, range, move |mapped| _ = sender.send(mapped));
        gpu.device.poll(wgpu::PollType::wait_indefinitely()).map_err(failed)?;
        gpu.check()?;
        receiver.recv().map_err(failed)?.map_err(failed)?;
        let result = read(bytemuck::cast_slice(&self.inner.get_mapped_range(range).map_err(failed)?));
        self.inner.unmap();
        Ok(result)
    }
}
