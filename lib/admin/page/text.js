export function duration(millis) {
  if (millis < 999.5) return `${millis < 10 ? Number(millis.toFixed(1)) : Math.round(millis)} ms`;
  if (millis < 119_500) return `${Number((millis / 1000).toFixed(millis < 10_000 ? 1 : 0))} s`;
  if (millis < 7_200_000) return `${Math.round(millis / 60_000)} min`;
  return `${Math.round(millis / 3_600_000)} h`;
}

export const number = (value) => value.toLocaleString('en');

export const holderName = ({ holder }) => holder ?? 'An unnamed borrower';

export const instanceName = ({ host, pid }) => `${host}, process ${pid}`;
