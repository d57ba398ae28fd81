defaults: [walker2d, _self_]
id: Walker2d-v4
