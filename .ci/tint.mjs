// Compiles WGSL files with Tint, which enforces the uniformity rules that naga does not.
// Usage: node tint.mjs FILE..., where the npm package `webgpu` can be imported.
import { readFileSync } from 'node:fs';
import { create } from 'webgpu';

const gpu = create(['backend=null']);
const device = await (await gpu.requestAdapter()).requestDevice();
const files = process.argv.slice(2);
let faults = 0;
for (const file of files) {
  device.pushErrorScope('validation');
  const { messages } = await device.createShaderModule({ code: readFileSync(file, 'utf8') }).getCompilationInfo();
  await device.popErrorScope();
  for (const { type, lineNum, message } of messages) console.log(`${file}:${lineNum}: ${type}: ${message}`);
  faults += messages.filter(({ type }) => type === 'error').length;
}
console.log(`Tint found ${faults} errors in ${files.length} kernels`);
process.exit(faults === 0 && files.length > 0 ? 0 : 1);
