defaults: [hopper, _self_]
id: Hopper-v4
