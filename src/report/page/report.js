// A run's page, from top to bottom.

function main(data) {
  const { summary } = data;
  const choice = new Choice(data);
  document.title = `${summary.model}: a manychain report`;
  const plots = [
    choice.chooser(),
    cornerSection(data, choice),
    data.descent && nestedSection(data, choice),
    summary.mcmc && !summary.pathfinder && chainsSection(data, choice),
    data.flow_warnings && flowSection(data, choice),
  ];
  return [
    element("h1", {}, summary.model),
    aside(
      `${summary.sampler} sampling on ${summary.device.name}, ${summary.merged ? "merged from seeds" : "seed"} ${data.seeds.join(", ")}`,
    ),
    verdict(summary),
    summarySection(data, choice),
    element("div", {}, plots),
    data.fits.length > 0 && fitsSection(data),
    runSection(data),
  ];
}
