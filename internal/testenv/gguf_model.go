package testenv

import (
	"fmt"
	"math/rand/v2"
)

// The model's shape makes prefill slow enough to measure while the file stays under 5 MB.
const (
	modelWidth       = 128
	modelFeedForward = 1024
	modelLayers      = 2
	modelContext     = 8192
)

// llama.cpp's kinds of token.
const (
	tokenNormal  = 1
	tokenUnknown = 2
	tokenControl = 3
	tokenByte    = 6
)

const chatTemplate = `{% for message in messages %}[{{ message.role }}] {{ message.content }} {% endfor %}[assistant]`

type modelToken struct {
	text string
	kind int
}

// tinyModel returns a llama-architecture GGUF file with seeded random weights.
// It says only single letters and never stops by itself.
func tinyModel() []byte {
	var file ggufFile
	vocabulary := modelVocabulary()
	describeModel(&file)
	describeTokenizer(&file, vocabulary)
	addWeights(&file, vocabulary)
	return file.bytes()
}

// modelVocabulary can spell any prompt from bytes, and has a word for each letter.
func modelVocabulary() []modelToken {
	vocabulary := []modelToken{{"<unk>", tokenUnknown}, {"<s>", tokenControl}, {"</s>", tokenControl}}
	for value := range 256 {
		vocabulary = append(vocabulary, modelToken{fmt.Sprintf("<0x%02X>", value), tokenByte})
	}
	for letter := 'a'; letter <= 'z'; letter++ {
		vocabulary = append(vocabulary, modelToken{"▁" + string(letter), tokenNormal}) // ▁ stands for a space
	}
	return vocabulary
}

func describeModel(file *ggufFile) {
	file.key("general.architecture", ggufString).string("llama")
	file.key("llama.context_length", ggufUint32).uint32(modelContext)
	file.key("llama.embedding_length", ggufUint32).uint32(modelWidth)
	file.key("llama.feed_forward_length", ggufUint32).uint32(modelFeedForward)
	file.key("llama.block_count", ggufUint32).uint32(modelLayers)
	file.key("llama.attention.head_count", ggufUint32).uint32(1)
	file.key("llama.attention.layer_norm_rms_epsilon", ggufFloat32).float32(1e-5)
}

func describeTokenizer(file *ggufFile, vocabulary []modelToken) {
	file.key("tokenizer.ggml.model", ggufString).string("llama")
	file.key("tokenizer.chat_template", ggufString).string(chatTemplate)
	texts := file.array("tokenizer.ggml.tokens", ggufString, len(vocabulary))
	for _, token := range vocabulary {
		texts.string(token.text)
	}
	kinds := file.array("tokenizer.ggml.token_type", ggufInt32, len(vocabulary))
	for _, token := range vocabulary {
		kinds.uint32(token.kind)
	}
}

// addWeights keeps a large constant in column 0 from the embedding to the output
// layer, which uses it to rule out every token but the letters.
func addWeights(file *ggufFile, vocabulary []modelToken) {
	random := rand.New(rand.NewPCG(1, 1))
	noise := func(int, int) float32 { return float32(random.NormFloat64() / 50) }
	one := func(int, int) float32 { return 1 }
	file.tensor("token_embd", func(row, column int) float32 {
		if column == 0 {
			return 20
		}
		return noise(row, column)
	}, modelWidth, len(vocabulary))
	for layer := range modelLayers {
		block := fmt.Sprintf("blk.%d.", layer)
		file.tensor(block+"attn_norm", one, modelWidth)
		for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output"} {
			file.tensor(block+name, noise, modelWidth, modelWidth)
		}
		file.tensor(block+"ffn_norm", one, modelWidth)
		file.tensor(block+"ffn_gate", noise, modelWidth, modelFeedForward)
		file.tensor(block+"ffn_up", noise, modelWidth, modelFeedForward)
		file.tensor(block+"ffn_down", noise, modelFeedForward, modelWidth)
	}
	file.tensor("output_norm", one, modelWidth)
	file.tensor("output", func(row, column int) float32 {
		if column == 0 && vocabulary[row].kind != tokenNormal {
			return -10
		}
		return noise(row, column)
	}, modelWidth, len(vocabulary))
}
