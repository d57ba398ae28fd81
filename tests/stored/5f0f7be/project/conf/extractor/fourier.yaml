# conf/extractor/fourier.yaml
_target_: fourier.Fourier
features: 16
