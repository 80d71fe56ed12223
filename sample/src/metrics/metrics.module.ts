import { Module } from '@nestjs/common';
import { metrics } from '@opentelemetry/api';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { PoolTelemetryModule } from 'nestjs-pool/otel';
import { MetricsController } from './metrics.controller.js';

function startSdk() {
  // The exporter's own server would listen on every interface, so the app serves the page.
  const exporter = new PrometheusExporter({ preventServerStart: true });
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [exporter] }));
  return exporter;
}

@Module({
  imports: [PoolTelemetryModule],
  controllers: [MetricsController],
  providers: [{ provide: PrometheusExporter, useFactory: startSdk }],
})
export class MetricsModule {}
