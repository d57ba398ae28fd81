defaults: [halfcheetah, _self_]
id: HalfCheetah-v4
