import { Module } from '@nestjs/common';
import { SearchController } from './search.controller.js';

/** The search service. It knows nothing of the library. */
@Module({ controllers: [SearchController] })
export class SearchModule {}
