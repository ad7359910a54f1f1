// Runs on the audio thread: hands the microphone over as 16-bit mono PCM, a tenth of a second at a time.
registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    constructor() {
      super();
      this.block = new Int16Array(Math.round(sampleRate / 10));
      this.filled = 0;
      this.running = true;
      this.port.onmessage = () => {
        this.running = false;
        this.handOver(true);
      };
    }

    handOver(last) {
      this.port.postMessage({ samples: this.block.slice(0, this.filled), last });
      this.filled = 0;
    }

    process([[mono = []]]) {
      if (!this.running) return false;
      for (const sample of mono) {
        this.block[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
        if (this.filled === this.block.length) this.handOver(false);
      }
      return true;
    }
  },
);
