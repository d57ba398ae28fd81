defaults: [redq, _self_]
n_critics: 2
dropout: 0.01
layer_norm: true
