extends: cann-l0
cases: 4
per_dtype: 4
repeat: 2
scenarios: {upper-bound: {each_size: 1099511627776}, nan: null, inf: null, minus-inf: null, both-infs: null}
certificate: {level: house, ranks: [1, 2], output_elements: 40}
